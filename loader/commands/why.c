#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "base/util.h"
#include "commands/attacks/attacks.h"
#include "commands/replay/traffic_args.h"
#include "commands/why/requests.h"
#include "flood/describe.h"
#include "flood/requests/history.h"
#include "flood/signature.h"
#include "flood/traffic.h"
#include "kernel/flood/live_limits.h"
#include "kernel/flood/request_report.h"
#include "kernel/flood/samples.h"
#include "replay/report.h"

#define WATCH_US 1000000
#define DEFAULT_TERM_MS 600000
/* Fewer may be one burst, whose pace says nothing. */
#define TIMED_PACKETS 100

struct why {
	struct traffic now, baseline;
	struct finding finding;
	struct flow_cache *cache;
	/* Of requests. Each history is NULL unless its file is a log. */
	struct request_history *log, *calm_log;
	struct request_finding requests;
	bool has_requests;
	const char *gate_listen;
	/* While a file is read. */
	struct traffic *filling;
	struct simulator sim;
	__u64 cursor, first_ns;
};

static int take(void *context, const struct arrival *arrival, struct error *err)
{
	__u32 saved = arrival->length - arrival->unsaved;
	struct why *why = context;
	struct pkt_sample sample;
	struct fate fate;
	int ret = arrival_run(&why->sim, arrival, &fate, err);

	why->first_ns = MIN(why->first_ns, arrival->at_ns);
	why->filling->duration_ns = arrival->at_ns - why->first_ns;
	if (!samples_next(why->sim.gen, &why->cursor, &sample))
		return ret;
	/* What a capture has cut off is not known to be zeros. */
	saved -= MIN(saved, sample.payload_at);
	sample.fields[PKT_PAYLOAD_LENGTH] = MIN(sample.fields[PKT_PAYLOAD_LENGTH], saved);
	traffic_add(arrival->sent ? NULL : why->filling, why->cache, &sample);
	return ret;
}

/* This and the next return the exit status. */
static int read_capture(struct feed *feed, struct why *why, struct traffic *traffic)
{
	struct policy *policy = policy_new();
	struct load_opts opts = { .policy = policy,
				  .sampling = SAMPLE_ALL,
				  .simulated_tick_ns = 1 };
	int status = input_check_privilege();
	struct error err;

	why->cache = flow_cache_new();
	why->filling = traffic;
	why->cursor = 0;
	why->first_ns = ~0ULL;
	if (!status &&
	    (simulator_load(&why->sim, opts, &err) ?: input_drain(feed, take, why, &err)))
		status = fail(&err);
	if (why->cursor && (!traffic->duration_ns || why->cursor < TIMED_PACKETS))
		traffic->duration_ns = MAX(traffic->duration_ns, NS_PER_S);
	simulator_close(&why->sim);
	free(why->cache);
	policy_free(policy);
	return status;
}

static void take_request(void *history, const struct access *access)
{
	request_history_add(history, access);
}

/* A capture goes to @traffic, and a log to *@log. */
static int read_file(struct args args, const char *path, struct why *why, struct traffic *traffic,
		     struct request_history **log)
{
	struct request_history *history = request_history_new();
	struct feed_options options = { .take_request = take_request, .context = history };
	struct feed *feed;
	int status;

	args.operands[0] = path;
	status = input_feed_with(&args, options, &feed);
	if (!status && feed->of_requests) {
		*log = history;
	} else {
		request_history_free(history);
		if (!status)
			status = read_capture(feed, why, traffic);
	}
	if (!status)
		input_print_notes(feed);
	feed_close(feed);
	return status;
}

static void watch(const struct generation *gen, struct why *why)
{
	struct flow_cache *cache = gen->policy->adaptive.on ? NULL : flow_cache_new();
	__u64 cursor = samples_end(gen), start_ns = time_ns(CLOCK_MONOTONIC);
	struct pkt_sample sample;

	if (!why->baseline.duration_ns)
		baseline_read(gen, &why->baseline);
	usleep(WATCH_US);
	why->now.duration_ns = time_ns(CLOCK_MONOTONIC) - start_ns;
	for (int n = 0; n < SAMPLE_RING && samples_next(gen, &cursor, &sample); n++)
		traffic_add(&why->now, cache, &sample);
	free(cache);
}

/* Only the service measures harm, so its limits tell which of the other floods do any. */
static void note_harm(const struct generation *gen, struct why *why)
{
	struct finding *finding = &why->finding;
	struct live_limit limit;

	for (int i = 0; i < MAX_LIVE_LIMITS; i++) {
		if (!live_limit_read(gen, i, &limit) || limit.evidence != EVIDENCE_HARM)
			continue;
		for (struct attack *it = finding->attacks; it < finding->attacks + finding->count;
		     it++) {
			if (it->limit.evidence || !traffic_overlaps(&why->now, &it->limit, &limit))
				continue;
			it->limit.evidence = EVIDENCE_HARM;
			it->limit.harm = limit.harm;
		}
	}
}

static int apply(struct instance *inst, struct finding *finding, __u64 term_ms, struct error *err)
{
	__u32 kept = 0, features = policy_features(inst->gen->policy);
	int ret = instance_lock(inst, LOCK_WAIT_MS, err);

	for (int i = 0; ret >= 0 && i < finding->count; i++) {
		struct live_limit limit = finding->attacks[i].limit;
		bool tcp = !clause_is_only(&limit.signature.clauses[PKT_PROTOCOL], IPPROTO_UDP);

		if (limit.verifies &&
		    !(features & (tcp ? FEATURE_VERIFY_TCP : FEATURE_VERIFY_DNS))) {
			limit.verifies = false;
			notice("warning: flood-%d cannot verify, so real clients that fit it share "
			       "its rate; it could with \"adaptive\" in the policy",
			       i + 1);
		}
		if (finding->attacks[i].is_blunt)
			notice("warning: flood-%d may be honest; --withdraw undoes this", i + 1);
		limit.manual = true;
		ret = live_limit_apply(inst->gen, &limit, term_ms * NS_PER_MS, &kept, err);
		if (ret >= 0)
			notice("flood-%d is applied as %s, for %s", i + 1,
			       limit_name(inst->gen, FIRST_LIVE_LIMIT + ret),
			       duration_format(term_ms).text);
	}
	instance_unlock(inst);
	return MIN(ret, 0);
}

static json_t *attack_json(const struct attack *it, int index)
{
	return json_pack("{so ss ss? ss? sI sf sf sf sf sb}", "limit",
			 json_sprintf("flood-%d", index + 1), "description", it->limit.text,
			 "reason", limit_reason(&it->limit), "evidence",
			 limit_reason_text(&it->limit), "packets_per_second", it->limit.flood_per_s,
			 "bits_per_second", it->bits_per_s, "usual_per_second", it->usual_per_s,
			 "flood_share", it->flood_share, "rest_share", it->rest_share,
			 "may_refuse_clients", it->is_blunt);
}

static void print_attack(const struct finding *finding, int index)
{
	const struct attack *it = &finding->attacks[index];

	printf("#\n# flood-%d: %llu packets and %.1f Mbit a second of\n#   %s\n", index + 1,
	       it->limit.flood_per_s, it->bits_per_s / 1e6, it->limit.text);
	if (finding->has_baseline)
		printf("#   Its limit fits %.1f%% of the excess, and %.2f%% of the honest "
		       "traffic.\n",
		       100 * it->flood_share, 100 * it->rest_share);
	if (limit_reason_text(&it->limit))
		printf("#   Reason to limit it: %s.\n", limit_reason_text(&it->limit));
	else if (it->is_blunt)
		puts("#   Take care: there is no evidence against it, and a tunnel, a stream or "
		     "new "
		     "clients can look the same.");
}

static json_t *finding_json(const struct why *why, const char *policy, const json_t *in_force)
{
	const struct finding *finding = &why->finding;
	json_t *attacks = json_array(), *json;

	for (int i = 0; i < finding->count; i++)
		json_array_append_new(attacks, attack_json(&finding->attacks[i], i));
	json = json_pack(
		"{sf so? sb so ss sO*}", "packets_per_second", finding->per_s, "usual_per_second",
		finding->has_baseline ? json_real(finding->usual_per_s) : NULL, "surge",
		finding->surge, "attacks", attacks, "policy", policy, "adaptive", in_force);
	if (why->has_requests)
		why_requests_json(&why->requests, json);
	return json;
}

static void print_packets(const struct finding *finding, const json_t *in_force)
{
	const json_t *limit;
	size_t n;

	printf("# %.0f packets a second arrive; ", finding->per_s);
	if (finding->has_baseline)
		printf("%.0f are usual.\n", finding->usual_per_s);
	else
		puts("with no baseline to compare, what follows is a guess.");
	for (int i = 0; i < finding->count; i++)
		print_attack(finding, i);
	if (finding->surge)
		printf("# There is a surge, of what look like real clients: %s.\n",
		       finding->surge_text);
	json_array_foreach(in_force, n, limit)
		printf("# %s is in force (%s): %s.\n",
		       json_string_value(json_object_get(limit, "name")),
		       json_string_value(json_object_get(limit, "evidence")),
		       json_string_value(json_object_get(limit, "description")));
}

static bool sees_attack(const struct why *why)
{
	return why->finding.count || why->requests.count;
}

/* All but the limits are comments, so that the whole can be saved as a policy. */
static void print_text(const struct why *why, const char *policy, const json_t *in_force)
{
	if (!why->log)
		print_packets(&why->finding, in_force);
	if (why->has_requests)
		why_requests_print(&why->requests, why->finding.count);
	if (strstr(policy, "established: "))
		puts("# To replay `established`, give a capture of both directions, and --to.");
	fputs(sees_attack(why) ? policy : "# No attack is seen, so there is no limit to set.\n",
	      stdout);
}

/* @in_force lists the live limits, or is NULL for a file. */
static void print(const struct args *args, const struct why *why, const json_t *in_force)
{
	char *packets = finding_policy_text(&why->finding);
	char *policy = why_requests_policy(&why->requests, packets, why->gate_listen);

	if (args->json)
		print_json(finding_json(why, policy, in_force));
	else
		print_text(why, policy, in_force);
	free(packets);
	free(policy);
}

/* Only the service sees requests, so it has done the search. */
static void read_requests(const struct generation *gen, struct why *why)
{
	why->has_requests = request_report_read(gen, &why->requests, sizeof(why->requests));
	if (!why->has_requests)
		why->requests = (struct request_finding){};
	request_finding_sanitise(&why->requests);
	why->gate_listen = gen->policy->gate.listener.listen;
}

/* What these refuse is no attack to report, since it needs no new limit. */
static void print_refusing_limits(const struct instance *inst, const struct totals *before,
				  const struct totals *now)
{
	for (int i = 0; i < inst->gen->policy->limit_count; i++) {
		__u64 refused = now->limits[i].refused.packets - before->limits[i].refused.packets;

		if (refused)
			printf("# Meanwhile the policy's limit %s refused %llu; 'xdplimit top %s' "
			       "shows the senders.\n",
			       inst->gen->policy->limits[i].name, refused, inst->iface.name);
	}
}

static int examine(const struct args *args, struct instance *inst, struct why *why, __u64 term_ms,
		   struct error *err)
{
	struct search_scope scope = { &inst->iface, inst->gen->policy->adaptive.on,
				      .least_per_s = LEAST_FLOOD_PER_S };
	struct totals before, totals;
	json_t *in_force;
	int ret = counters_read(inst->gen, &before, err);

	if (ret)
		return ret;
	watch(inst->gen, why);
	attacks_find(&why->now, &why->baseline, &scope, &why->finding);
	note_harm(inst->gen, why);
	read_requests(inst->gen, why);
	ret = counters_read(inst->gen, &totals, err);
	if (ret)
		return ret;
	in_force = live_limits_json(inst->gen, &totals);
	if (args->apply)
		ret = apply(inst, &why->finding, term_ms, err);
	if (args->apply && why->requests.count)
		notice("warning: --apply sets no limit at the gate; add those to the policy, and "
		       "reload");
	print(args, why, in_force);
	if (!args->json)
		print_refusing_limits(inst, &before, &totals);
	if (!args->json && !sees_attack(why))
		attacks_print_last(args, inst->iface.name);
	json_decref(in_force);
	return ret;
}

static int ask_interface(const struct args *args, struct why *why, __u64 term_ms)
{
	struct instance inst;
	struct error err;
	int ret = instance_open(args->pin_root, args->operands[0], &inst, &err);

	if (!ret && (args->apply || args->withdraw))
		ret = live_limits_check(inst.gen, &err);
	if (!ret && args->withdraw) {
		int count = live_limits_withdraw(inst.gen);

		if (args->json)
			print_json(json_pack("{sb si}", "changed", count > 0, "withdrawn", count));
		else
			printf("%s: withdrew %d of its live limits\n", inst.iface.name, count);
	} else if (!ret) {
		ret = examine(args, &inst, why, term_ms, &err);
	}
	instance_close(&inst);
	return ret ? fail(&err) : EXIT_SUCCESS;
}

static int check_usage(const struct args *args, bool live, __u64 *term_ms, struct error *err)
{
	if (!live && (args->apply || args->withdraw))
		return error_set(err, -EINVAL, "%s is not an interface, so it takes no limits",
				 args->operands[0]);
	if (live && args->to && !args->baseline)
		return error_set(err, -EINVAL, "--to is for a capture");
	if ((args->duration && !args->apply) || (args->apply && args->withdraw))
		return error_set(err, -EINVAL,
				 "give --apply, with --for if you like, or --withdraw");
	return args->duration && duration_parse(args->duration, term_ms, err)
		       ? error_wrap(err, -EINVAL, "--for")
		       : 0;
}

static int ask_file(const struct args *args, struct why *why)
{
	int status = read_file(*args, args->operands[0], why, &why->now, &why->log);

	if (status)
		return status;
	if (args->baseline && !why->log != !why->calm_log) {
		notice("%s is %s capture, unlike its baseline: give two captures or two logs",
		       args->operands[0], why->log ? "not a" : "a");
		return EXIT_FAILURE;
	}
	why->has_requests = why->log;
	if (why->log)
		request_history_examine(why->log, why->calm_log, &why->requests);
	else
		attacks_find(&why->now, &why->baseline, &(struct search_scope){}, &why->finding);
	print(args, why, NULL);
	return EXIT_SUCCESS;
}

int why_command(const struct args *args)
{
	const char *subject = args->operands[0];
	bool live = if_nametoindex(subject);
	__u64 term_ms = DEFAULT_TERM_MS;
	struct error err;
	int status = EXIT_SUCCESS;
	struct why *why;

	if (!live && strcmp(subject, "-") != 0 && access(subject, F_OK)) {
		error_set(&err, -ENOENT, "%s is neither an interface nor a file", subject);
		return fail(&err);
	}
	if (check_usage(args, live, &term_ms, &err))
		return misuse(&err);
	why = must(calloc(1, sizeof(*why)));
	why->gate_listen = "";
	if (args->baseline)
		status = read_file(*args, args->baseline, why, &why->baseline, &why->calm_log);
	if (!status && live && why->calm_log) {
		notice("%s is not a capture; the service learns the usual requests by itself",
		       args->baseline);
		status = EXIT_FAILURE;
	}
	if (!status)
		status = live ? ask_interface(args, why, term_ms) : ask_file(args, why);
	request_history_free(why->log);
	request_history_free(why->calm_log);
	free(why);
	return status;
}
