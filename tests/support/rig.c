#include "tests/support/rig.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "kernel/state/rates.h"
#include "kernel/tcp/flows.h"
#include "tests/support/wire.h"

#define MAX_DRAIN 1000000

struct racer {
	const struct rig *rig;
	struct frame frame;
	void (*vary)(struct frame *frame, __u32 turn);
	atomic_uint *ready;
	atomic_uint *turn;
	int count;
	int passed;
	int dropped;
};

static cpu_set_t only(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return set;
}

static int pin(int cpu)
{
	cpu_set_t set = only(cpu);

	return sched_setaffinity(0, sizeof(set), &set);
}

int rig_setup(void **state)
{
	struct rig *rig = *state = must(calloc(1, sizeof(*rig)));

	*rig = (struct rig){ .tick_ns = RIG_TICK_NS, .cpus = { -1, -1 } };
	if (sched_getaffinity(0, sizeof(rig->affinity), &rig->affinity))
		return -1;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &rig->affinity))
			rig->cpus[cpu % 2] = cpu;
	/* Each CPU keeps its own reading of the time, so a test that wandered would not repeat. */
	return pin(sched_getcpu());
}

int rig_setup_stacked(void **state)
{
	int ret = rig_setup(state);
	struct rig *rig = *state;

	rig->stacked = true;
	return ret;
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;
	int ret = sched_setaffinity(0, sizeof(rig->affinity), &rig->affinity);

	simulator_close(&rig->sim);
	free(rig);
	return ret;
}

static struct policy *parse(const char *yaml)
{
	struct policy *policy = NULL;
	struct error err;

	if (policy_parse(yaml, strlen(yaml), "policy", "/", &policy, &err))
		fail_msg("%s", err.text);
	return must(policy);
}

static void load(struct rig *rig, const char *format, va_list args)
{
	struct load_opts opts = { .simulated_tick_ns = rig->tick_ns, .weak_memory = rig->stacked };
	struct policy *policy, *idle;
	struct lists lists = {};
	struct error err;
	char *yaml;
	int ret;

	assert_true(vasprintf(&yaml, format, args) >= 0);
	opts.policy = policy = parse(yaml);
	if (!strstr(yaml, "max-sources"))
		policy->max_sources = RIG_MAX_SOURCES;
	if (rig->stacked) {
		idle = parse(
			"limits: [{name: idle, match: {ports: 1, source-ports: 1}, rate: 1/s}]");
		idle->limits[0].observe = policy->limits[0].observe;
		policy->limits[policy->limit_count++] = idle->limits[0];
		policy_free(idle);
	}
	opts.lists = &lists;
	ret = lists_load(policy, &lists, &err) ?: simulator_load(&rig->sim, opts, &err);
	lists_free(&lists);
	policy_free(policy);
	free(yaml);
	if (ret)
		fail_msg("%s", err.text);
}

void rig_load(struct rig *rig, const char *yaml, ...)
{
	va_list args;

	simulator_close(&rig->sim);
	va_start(args, yaml);
	load(rig, yaml, args);
	va_end(args);
	rig_set_clock(rig, 0);
}

void rig_reload(struct rig *rig, const char *yaml, ...)
{
	va_list args;

	va_start(args, yaml);
	load(rig, yaml, args);
	va_end(args);
}

void rig_set_clock(struct rig *rig, __u64 elapsed_ns)
{
	rig->sim.world->now_ns = RIG_START_NS + elapsed_ns;
}

void rig_advance(struct rig *rig, __u64 ns)
{
	rig->sim.world->now_ns += ns;
}

static int limit_index(const struct rig *rig, const char *name)
{
	const struct policy *policy = rig->sim.gen->policy;

	for (int i = 0; i < rig->sim.gen->nr_limits; i++)
		if (!strcmp(limit_at(policy, i)->name, name))
			return i;
	fail_msg("no limit named %s", name);
	return 0;
}

void rig_write_key(struct rig *rig, const char *limit, __u32 key, __u64 rate, __u64 burst)
{
	struct error err;

	if (rate_class_write(rig->sim.gen, limit_index(rig, limit), key,
			     &(struct rate_class){ rate, burst }, &err))
		fail_msg("%s", err.text);
}

void rig_write_rate(struct rig *rig, const char *limit, __u64 rate, __u64 burst)
{
	rig_write_key(rig, limit, 0, rate, burst);
}

static int run_split(int program, const struct frame *frame, __u32 split, void *out)
{
	struct xdp_md ctx = { .data_end = split };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->bytes, .data_size_in = frame->length,
		    .data_out = out, .data_size_out = out ? frame->length : 0, .ctx_in = &ctx,
		    .ctx_size_in = sizeof(ctx));

	return bpf_prog_test_run_opts(program, &run) ?: (int)run.retval;
}

void rig_omit_unsupported_splits(void)
{
	static const struct bpf_insn pass[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = XDP_PASS },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, opts, .prog_flags = BPF_F_XDP_HAS_FRAGS);
	int program = bpf_prog_load(BPF_PROG_TYPE_XDP, NULL, "GPL", pass, ARRAY_SIZE(pass), &opts);
	struct frame udp = frame_udp(SOURCE_A, 53);

	if (program >= 0 && run_split(program, &udp, ETH_HLEN, NULL) == -EINVAL) {
		print_message(
			"This kernel cannot split a test run's frame: those tests are left out\n");
		cmocka_set_skip_filter("*when_split*");
	}
	close_fd(&program);
}

enum xdp_action rig_send_split(struct rig *rig, const struct frame *frame, __u32 split,
			       struct frame *out)
{
	void *bytes = out ? out->bytes : NULL;
	int verdict;

	if (out)
		*out = *frame;
	if (split && split < frame->length)
		verdict = run_split(rig->sim.gen->program, frame, split, bytes);
	else
		verdict = simulator_run(&rig->sim, frame->bytes, frame->length, bytes);
	if (verdict < 0)
		fail_msg("cannot run the program: %s", strerror(-verdict));
	return verdict;
}

enum xdp_action rig_send(struct rig *rig, const struct frame *frame, struct frame *out)
{
	return rig_send_split(rig, frame, rig->split, out);
}

void rig_answer(struct rig *rig, const struct frame *frame)
{
	struct frame sent = wire_reversed(frame);

	rig_emit(rig, &sent);
}

void rig_emit(struct rig *rig, const struct frame *frame)
{
	assert_int_equal(flows_show(rig->sim.gen, frame->bytes, frame->length), 0);
}

static bool passes(struct rig *rig, const struct frame *frame)
{
	enum xdp_action verdict = rig_send(rig, frame, NULL);

	assert_in_range(verdict, XDP_DROP, XDP_PASS);
	return verdict == XDP_PASS;
}

int rig_passes(struct rig *rig, const struct frame *frame, int count)
{
	int passed = 0;

	for (int i = 0; i < count; i++)
		passed += passes(rig, frame);
	return passed;
}

int rig_crowd_passes(struct rig *rig, const struct frame *frame, __u32 first, int count)
{
	struct frame copy = *frame;
	int passed = 0;

	for (int i = 0; i < count; i++) {
		frame_set_source(&copy, first + i);
		passed += passes(rig, &copy);
	}
	return passed;
}

int rig_drain(struct rig *rig, const struct frame *frame)
{
	int passed = 0;

	while (passes(rig, frame))
		assert_true(++passed < MAX_DRAIN);
	return passed;
}

enum reason rig_reason(struct rig *rig, const struct frame *frame)
{
	struct totals before = rig_totals(rig);
	enum xdp_action verdict = rig_send(rig, frame, NULL);
	struct totals after = rig_totals(rig);
	enum reason reason = 0;

	assert_int_equal(after.passed.packets + after.refused.packets,
			 before.passed.packets + before.refused.packets + 1);
	while (after.reasons[reason].packets == before.reasons[reason].packets)
		reason++;
	assert_int_equal(after.reasons[reason].bytes - before.reasons[reason].bytes, frame->length);
	/* A reset goes back to the client, or on to the server. */
	if (reason == REASON_challenged || reason == REASON_truncated || reason == REASON_cookie)
		assert_int_equal(verdict, XDP_TX);
	else if (reason == REASON_reset)
		assert_in_range(verdict, XDP_PASS, XDP_TX);
	else
		assert_int_equal(verdict, reason_refuses(reason) ? XDP_DROP : XDP_PASS);
	return reason;
}

void rig_check(struct rig *rig, const struct fixture *fixtures, size_t count)
{
	int wrong = 0;

	for (const struct fixture *fixture = fixtures; fixture < fixtures + count; fixture++) {
		struct frame frame = frame_build(&fixture->shape);
		enum reason reason = rig_reason(rig, &frame);

		if (reason == fixture->reason)
			continue;
		print_error("%s: %s, expected %s\n", fixture->name, reason_name(reason),
			    reason_name(fixture->reason));
		wrong++;
	}
	assert_int_equal(wrong, 0);
}

struct totals rig_totals(struct rig *rig)
{
	struct totals totals;
	struct error err;

	if (counters_read(rig->sim.gen, &totals, &err))
		fail_msg("%s", err.text);
	return totals;
}

__u64 rig_counted(struct rig *rig, enum reason reason)
{
	return rig_totals(rig).reasons[reason].packets;
}

struct limit_counters rig_limit(struct rig *rig, const char *limit)
{
	return rig_totals(rig).limits[limit_index(rig, limit)];
}

__u64 rig_passed(struct rig *rig, const char *limit)
{
	return rig_limit(rig, limit).passed.packets;
}

__u64 rig_refused(struct rig *rig, const char *limit)
{
	return rig_limit(rig, limit).refused.packets;
}

/* SplitMix64. */
__u64 rig_random(__u64 *seed, __u64 bound)
{
	__u64 bits = *seed += 0x9e3779b97f4a7c15ULL;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
	return (bits ^ bits >> 31) % bound;
}

static void need_two_cpus(const struct rig *rig)
{
	if (rig->cpus[0] < 0 || rig->cpus[1] < 0)
		skip();
}

void rig_use_cpu(struct rig *rig, int parity)
{
	need_two_cpus(rig);
	assert_int_equal(pin(rig->cpus[parity]), 0);
}

/* cmocka's assertions belong to the main thread, so this only counts. */
static void *race(void *argument)
{
	struct racer *racer = argument;
	struct frame *frame = &racer->frame;

	for (++*racer->ready; *racer->ready < 2;)
		sched_yield();
	for (int i = 0; i < racer->count; i++) {
		int verdict;

		if (racer->vary)
			racer->vary(frame, (*racer->turn)++);
		verdict = simulator_run(&racer->rig->sim, frame->bytes, frame->length, NULL);
		racer->passed += verdict == XDP_PASS;
		racer->dropped += verdict == XDP_DROP;
	}
	return NULL;
}

int rig_race(struct rig *rig, const struct frame *frame, int count,
	     void (*vary)(struct frame *frame, __u32 turn))
{
	atomic_uint ready = 0, turn = 0;
	struct racer racers[2];
	pthread_t threads[2];

	need_two_cpus(rig);
	for (int i = 0; i < 2; i++) {
		cpu_set_t set = only(rig->cpus[i]);
		pthread_attr_t attr;

		racers[i] = (struct racer){ rig, *frame, vary, &ready, &turn, count };
		pthread_attr_init(&attr);
		pthread_attr_setaffinity_np(&attr, sizeof(set), &set);
		assert_int_equal(pthread_create(&threads[i], &attr, race, &racers[i]), 0);
		pthread_attr_destroy(&attr);
	}
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	for (int i = 0; i < 2; i++)
		assert_int_equal(racers[i].passed + racers[i].dropped, count);
	return racers[0].passed + racers[1].passed;
}
