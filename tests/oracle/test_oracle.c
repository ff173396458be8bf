/*
 * The specialiser changes nothing that can be seen. Each random policy is loaded twice, specialised
 * and unoptimised. Both get the same frames, requests and time, and must give the same verdicts,
 * the same bytes and the same maps.
 *
 * ORACLE_POLICIES says how many policies to try, and ORACLE_SEED the number of the first.
 */
#include <bpf/bpf.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "kernel/dynset/dynset.h"
#include "kernel/flood/live_limits.h"
#include "kernel/tcp/flows.h"
#include "tests/oracle/oracle.h"
#include "tests/support/wire.h"

#define DEFAULT_POLICIES 200
#define STEPS_PER_POLICY 400
#define MAX_BURST 6
#define PRINTED_BYTES 96

enum build {
	SPECIALISED,
	UNOPTIMISED,
	BUILDS,
};

struct trial {
	__u64 number;
	__u64 seed;
	char *policy;
	struct simulator sims[BUILDS];
	struct frame frame;	   /* the last that was sent, */
	struct frame outs[BUILDS]; /* as it left, */
	int verdict;		   /* and its fate */
};

static __u64 verdicts_seen[XDP_REDIRECT + 1], requests_refused, requests_passed;

/* The loader draws its hash keys from libsodium, and both builds need the same. */
static __u64 key_seed;

static __u32 key_random(void)
{
	return rig_random(&key_seed, 1ULL << 32);
}

static void key_fill(void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((__u8 *)bytes)[i] = key_random();
}

static void trial_fail(const struct trial *trial, const char *what)
{
	fprintf(stderr, "%s", trial->policy);
	fail_msg("%s. To repeat it: ORACLE_SEED=%llu ORACLE_POLICIES=1", what, trial->number);
}

/*
 * The sampler leaves random gaps once a CPU has taken its part of a tick's samples. So the tick
 * grows with the machine, and that part is always more than a trial sends at once.
 */
static __u64 tick_ns(void)
{
	return RIG_TICK_NS * howmany(sysconf(_SC_NPROCESSORS_ONLN), 2);
}

static void load_both(struct trial *trial)
{
	struct load_opts opts = { .simulated_tick_ns = tick_ns() };
	struct policy *policy = NULL;
	struct lists lists = {};
	struct error err;

	if (policy_parse(trial->policy, strlen(trial->policy), "policy", "/", &policy, &err) ||
	    lists_load(policy, &lists, &err))
		trial_fail(trial, err.text);
	opts.policy = policy;
	opts.lists = &lists;
	opts.weak_memory = one_in(&trial->seed, 4);
	for (enum build build = 0; build < BUILDS; build++) {
		key_seed = trial->number;
		opts.unoptimised = build == UNOPTIMISED;
		if (simulator_load(&trial->sims[build], opts, &err)) {
			print_error("%s\n", err.text);
			trial_fail(trial, opts.unoptimised
						  ? "The unoptimised program does not load"
						  : "The specialised program does not load");
		}
		trial->sims[build].world->now_ns = RIG_START_NS;
	}
	lists_free(&lists);
	policy_free(policy);
}

static void print_frame(const char *name, const struct frame *frame, __u32 length)
{
	char hex[2 * PRINTED_BYTES + 1];

	sodium_bin2hex(hex, sizeof(hex), frame->bytes, MIN(length, PRINTED_BYTES));
	print_error("%s, %u bytes: %s\n", name, length, hex);
}

static void send_frame(struct trial *trial)
{
	const struct frame *frame = &trial->frame;
	struct frame *outs = trial->outs;
	int verdicts[BUILDS];

	for (enum build build = 0; build < BUILDS; build++) {
		LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->bytes,
			    .data_size_in = frame->length, .data_out = outs[build].bytes,
			    .data_size_out = sizeof(outs[build].bytes));

		assert_int_equal(bpf_prog_test_run_opts(trial->sims[build].gen->program, &run), 0);
		verdicts[build] = (int)run.retval;
		outs[build].length = run.data_size_out;
	}
	trial->verdict = verdicts[SPECIALISED];
	if (verdicts[SPECIALISED] == verdicts[UNOPTIMISED] &&
	    outs[SPECIALISED].length == outs[UNOPTIMISED].length &&
	    !memcmp(outs[SPECIALISED].bytes, outs[UNOPTIMISED].bytes, outs[SPECIALISED].length)) {
		assert_in_range(trial->verdict, XDP_DROP, XDP_REDIRECT);
		verdicts_seen[trial->verdict]++;
		return;
	}
	print_frame("sent", frame, frame->length);
	print_frame("specialised", &outs[SPECIALISED], outs[SPECIALISED].length);
	print_frame("unoptimised", &outs[UNOPTIMISED], outs[UNOPTIMISED].length);
	print_error("verdicts: %d and %d\n", verdicts[SPECIALISED], verdicts[UNOPTIMISED]);
	trial_fail(trial, "The two programs treat a frame differently");
}

/* This side answers the last frame. The kernel refuses to test-run some damaged ones. */
static void show_egress(struct trial *trial)
{
	struct frame sent = wire_reversed(&trial->frame);

	if (flows_show(trial->sims[SPECIALISED].gen, sent.bytes, sent.length) !=
	    flows_show(trial->sims[UNOPTIMISED].gen, sent.bytes, sent.length))
		trial_fail(trial, "Only one egress program takes a frame");
}

static void ask_gate(struct trial *trial)
{
	int count = 1 + (int)rig_random(&trial->seed, MAX_BURST);
	struct gate_verdict verdicts[BUILDS][MAX_BURST];
	struct gate_question questions[MAX_BURST];

	for (int i = 0; i < count; i++)
		questions[i] = i && !one_in(&trial->seed, 4) ? questions[i - 1]
							     : random_question(&trial->seed);
	for (enum build build = 0; build < BUILDS; build++) {
		int program = gate_program(trial->sims[build].gen);

		assert_int_equal(gate_ask(program, questions, count, verdicts[build]), 0);
	}
	for (int i = 0; i < count; i++) {
		struct gate_verdict a = verdicts[SPECIALISED][i], b = verdicts[UNOPTIMISED][i];

		if (a.reason != b.reason || a.limit != b.limit || a.lacks_room != b.lacks_room)
			trial_fail(trial, "The two gates answer a request differently");
		if (a.lacks_room || reason_refuses(a.reason))
			requests_refused++;
		else
			requests_passed++;
	}
}

static void pass_time(struct trial *trial)
{
	const __u64 spans_ns[] = { NS_PER_MS, 3 * tick_ns(), 400 * NS_PER_MS, 3 * NS_PER_S };
	__u64 span_ns = PICK(&trial->seed, spans_ns);
	__u64 passed_ns = rig_random(&trial->seed, span_ns);
	bool genuine = one_in(&trial->seed, 2);

	for (enum build build = 0; build < BUILDS; build++) {
		trial->sims[build].world->now_ns += passed_ns;
		trial->sims[build].world->genuine = genuine;
	}
}

/* What an operator or the service does to a running program: a ban, or a limit on a flood. */
static void intervene(struct trial *trial)
{
	struct live_limit flood = { .per_s = 1 + rig_random(&trial->seed, 5) };
	struct dynset_entry ban = { .until_ns = trial->sims[0].world->now_ns + 2 * NS_PER_S };
	bool bans = one_in(&trial->seed, 2);
	struct error err;

	assert_int_equal(prefix_parse(random_source(&trial->seed), &ban.prefix, &err), 0);
	flood.signature.clauses[PKT_TTL] = (struct clause){ 1, ~0ULL, { { 100, 200 } } };
	for (enum build build = 0; build < BUILDS; build++) {
		const struct generation *gen = trial->sims[build].gen;
		__u32 kept = 0;
		int ret;

		if (bans)
			ret = dynset_add(gen, &(struct dynset_entries){ &ban, 1 }, &err);
		else
			ret = live_limit_apply(gen, &flood, 2 * NS_PER_S, &kept, &err);
		if (ret < 0)
			trial_fail(trial, err.text);
	}
}

static void take_step(struct trial *trial)
{
	__u64 *seed = &trial->seed;

	if (one_in(seed, 4))
		pass_time(trial);
	if (one_in(seed, 150))
		intervene(trial);
	if (gate_program(trial->sims[SPECIALISED].gen) >= 0 && one_in(seed, 3))
		ask_gate(trial);
	if (trial->frame.length && one_in(seed, 2))
		follow_up(seed, &trial->frame, trial->verdict, &trial->outs[SPECIALISED]);
	else
		random_frame(seed, &trial->frame);
	if (one_in(seed, 6))
		show_egress(trial);
	for (__u64 left = 1 + rig_random(seed, MAX_BURST); left; left--)
		send_frame(trial);
}

static void run_trial(__u64 number)
{
	static struct trial trial;

	trial = (struct trial){ .number = number, .seed = number };
	trial.policy = random_policy(&trial.seed);
	load_both(&trial);
	for (int step = 0; step < STEPS_PER_POLICY; step++)
		take_step(&trial);
	if (maps_count_differences(trial.sims[SPECIALISED].gen, trial.sims[UNOPTIMISED].gen))
		trial_fail(&trial, "The two programs leave different state");
	for (enum build build = 0; build < BUILDS; build++)
		simulator_close(&trial.sims[build]);
	free(trial.policy);
}

static __u64 setting(const char *name, __u64 usual)
{
	const char *text = getenv(name);

	return text ? strtoull(text, NULL, 10) : usual;
}

static void specialised_programs_act_as_unoptimised_ones(void **state)
{
	__u64 first = setting("ORACLE_SEED", 1);
	__u64 count = setting("ORACLE_POLICIES", DEFAULT_POLICIES);

	for (__u64 number = first; number < first + count; number++)
		run_trial(number);
	print_message("%llu policies. Frames: %llu passed, %llu dropped, %llu answered. "
		      "Requests: %llu passed, %llu refused\n",
		      count, verdicts_seen[XDP_PASS], verdicts_seen[XDP_DROP],
		      verdicts_seen[XDP_TX], requests_passed, requests_refused);
	if (count < DEFAULT_POLICIES)
		return;
	/* Agreement shows little if the trials have stopped reaching some of the program. */
	assert_int_equal(random_policy_count_unused(), 0);
	assert_true(verdicts_seen[XDP_PASS] && verdicts_seen[XDP_DROP] && verdicts_seen[XDP_TX]);
	assert_true(requests_passed && requests_refused);
}

int main(void)
{
	static randombytes_implementation keys = { .random = key_random, .buf = key_fill };
	const struct CMUnitTest tests[] = {
		RIG_TEST(specialised_programs_act_as_unoptimised_ones),
	};

	/* The program looks sockets up, and the host's come and go. */
	if (unshare(CLONE_NEWNET) || randombytes_set_implementation(&keys)) {
		perror("cannot isolate the test");
		return 1;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
