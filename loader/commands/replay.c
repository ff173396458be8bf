#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "commands/common/policy_args.h"
#include "commands/replay/replay_output.h"
#include "commands/replay/traffic_args.h"
#include "policy/dns_groups.h"

struct replay {
	struct given_policy source;
	struct feed *feed;
	struct pattern pattern;
	struct policy *variants; /* for --compare */
	struct trial *trials[ALGORITHM_COUNT];
	struct replay_output replay_output;
	struct pcap_dumper *dumps[2]; /* of what passes, and of what is refused */
};

static bool same_file(const char *a, const char *b)
{
	struct stat one, other;

	return a && b && !stat(a, &one) && !stat(b, &other) && one.st_dev == other.st_dev &&
	       one.st_ino == other.st_ino;
}

static bool is_input(const struct args *args, const char *path)
{
	bool is = same_file(path, args->config);

	for (int i = 0; i < args->operand_count; i++)
		is |= same_file(path, args->operands[i]);
	return is;
}

static const char *usage_fault(const struct args *args)
{
	const char *passed = args->passed ?: "", *refused = args->refused ?: "";

	if ((*passed || *refused) && args->compare)
		return "--passed and --refused are for one policy, so not for --compare";
	if (!strcmp(passed, "-") || !strcmp(refused, "-") || (*passed && !strcmp(passed, refused)))
		return "--passed and --refused each need a file of their own";
	if (is_input(args, args->passed) || is_input(args, args->refused))
		return "--passed or --refused would overwrite an input";
	if (!args->pattern && !args->operand_count)
		return "give captures or access logs, or --pattern";
	if (args->pattern && (args->operand_count || args->to))
		return "--pattern makes its own traffic: it takes no files and no --to";
	if (!args->config && !policy_flags_given(&args->limit))
		return "give a policy with -c, or limit flags such as --rate 100/s";
	return is_input(args, args->html) ? "--html would overwrite an input" : NULL;
}

static int check_usage(const struct args *args)
{
	const char *fault = usage_fault(args);
	struct error err;

	if (fault)
		return misusef("%s", fault);
	return args->html && html_check_path(args->html, &err) ? fail(&err) : EXIT_SUCCESS;
}

/* A log or a pattern has only one port, so there is no need to name it. */
static int open_policy(const struct args *args, struct replay *replay)
{
	struct args filled = *args;
	struct error err;
	int status;

	if (!args->config && !args->limit.ports)
		filled.limit.ports = "all";
	status = given_policy_open(&filled, &replay->source);
	if (!status && args->pattern && replay->source.policy->limits->at == AT_GATE) {
		notice("a pattern is packets, and the first limit is at the gate; give a log");
		return EXIT_FAILURE;
	}
	if (status || !args->compare)
		return status;
	replay->variants = must(calloc(ALGORITHM_COUNT, sizeof(*replay->variants)));
	replay->replay_output.count = 0;
	/* A request cannot wait at the gate. */
	for (int i = 0; i < ALGORITHM_COUNT; i++)
		if ((i != ALGORITHM_LEAKY_BUCKET || replay->source.policy->limits->at != AT_GATE) &&
		    compare_variant(replay->source.policy, i,
				    &replay->variants[replay->replay_output.count++], &err))
			return fail(&err);
	return EXIT_SUCCESS;
}

static int open_files(const struct args *args, struct replay *replay)
{
	int status = input_feed(args, replay->source.policy, &replay->feed);

	if (status || replay->feed->of_requests || args->config || args->limit.ports)
		return status;
	return misusef("--ports is required with a capture, such as --ports 80,443 or --ports all");
}

static int open_pattern(const struct args *args, struct replay *replay)
{
	const struct policy *policy = replay->source.policy;
	struct error err;
	int status;

	if (!policy->limit_count) {
		notice("the policy has no limit to shape a pattern for");
		return EXIT_FAILURE;
	}
	if (pattern_parse(args->pattern, policy->limits, &replay->pattern, &err))
		return misusef("--pattern: %s", err.text);
	status = input_port(args, &replay->pattern.port) ?: input_check_privilege();
	if (!status)
		replay->feed = pattern_feed(&replay->pattern);
	return status;
}

static int offer(void *context, const struct arrival *arrival, struct error *err)
{
	struct replay *replay = context;
	int ret = 0;

	for (int i = 0; ret >= 0 && i < replay->replay_output.count; i++)
		ret = trial_offer(replay->trials[i], arrival, err);
	if (ret >= 0 && !arrival->sent)
		dump_write(replay->dumps[ret], arrival);
	return MIN(ret, 0);
}

static void cover(struct replay *replay, __u64 at_ns)
{
	for (int i = 0; i < replay->replay_output.count; i++)
		trial_cover(replay->trials[i], at_ns);
}

static int run(struct replay *replay, struct error *err)
{
	const struct policy *policies = replay->variants ?: replay->source.policy;
	const struct pattern *pattern = &replay->pattern;
	struct replay_output *replay_output = &replay->replay_output;
	const struct timeline *longest;
	int ret = 0;

	replay_output->feed = replay->feed;
	for (int i = 0; !ret && i < replay_output->count; i++)
		ret = trial_start(&policies[i], &replay->source.lists, &replay->trials[i], err);
	if (!ret && pattern->packets) {
		cover(replay, pattern->start_ns);
		cover(replay, pattern->start_ns + pattern->duration_ns - 1);
	}
	ret = ret ?: input_drain(replay->feed, offer, replay, err);
	for (int i = 0; !ret && i < replay_output->count; i++)
		ret = trial_finish(replay->trials[i], replay_output->top,
				   &replay_output->reports[i], err);
	if (ret || replay_output->count < ALGORITHM_COUNT)
		return ret;
	/* Only a queue goes on after the last arrival. */
	longest = &replay_output->reports[ALGORITHM_LEAKY_BUCKET]->timeline;
	if (longest->count)
		cover(replay, longest->start_ns + longest->count * longest->bin_ns - 1);
	return 0;
}

static void note_lack(struct feed *feed, const char *kind, const char *name, __u32 needs)
{
	if (needs & ~feed->logged)
		feed_note(feed, "%s %s goes by the field \"%s\", which the log lacks", kind, name,
			  log_field_names[__builtin_ctz(needs & ~feed->logged)]);
}

static void note_venue(struct feed *feed, const struct limit *limit)
{
	if (!feed->of_requests) {
		if (limit->at == AT_GATE)
			feed_note(feed, "limit %s is at the gate, and applies only to a log",
				  limit->name);
		return;
	}
	for (int i = 0; i < limit->nr_classes; i++)
		note_lack(feed, "limit", limit->name,
			  request_match_needs(&limit->classes[i].match.request));
	if (limit->at != AT_GATE && limit->count != COUNT_BYTES)
		feed_note(feed,
			  "live, a limit at the driver counts packets, connections or plaintext "
			  "HTTP/1; to count what a log shows, give it \"at: gate\"");
	if (limit->header[0])
		feed_note(feed, "limit %s goes by a header, and here by the source", limit->name);
	if (limit->action == ACTION_CHALLENGE)
		feed_note(feed,
			  "what limit %s challenges counts as refused; live, a browser passes",
			  limit->name);
}

/* Says where the figures could mislead. */
static void add_notes(const struct args *args, struct replay *replay)
{
	const struct report *report = replay->replay_output.reports[0];
	const struct policy *policy = replay->source.policy;
	const struct counter *reasons = report->totals.reasons;
	struct feed *feed = replay->feed;

	if (policy->limit_count && reasons[REASON_unmatched].packets &&
	    reasons[REASON_unmatched].packets == report->totals.passed.packets &&
	    !report->totals.refused.packets && !reasons[REASON_queued].packets)
		feed_note(feed, "no packet matched a limit%s",
			  feed->of_requests ? "; --port says where a log's requests went" : "");
	if (policy_dns_groups(policy))
		feed_note(feed, "replay looks nobody up, so no client is in a group by \"dns\"");
	for (int i = 0; i < report->policy->limit_count; i++) {
		if (feed->of_requests && policy->limits[i].count == COUNT_BYTES)
			feed_note(feed, "limit %s counts bytes, but a log has no packet sizes",
				  policy->limits[i].name);
		note_venue(feed, &policy->limits[i]);
		if (policy->limits[i].action == ACTION_VERIFY &&
		    report->totals.limits[i].refused.packets)
			feed_note(
				feed,
				"limit %s verifies: what it would ask for proof counts as refused, "
				"since a recording cannot answer; live, real clients would pass "
				"up to its rate",
				policy->limits[i].name);
		if (limit_asks_for_flows(&policy->limits[i]) && !report->sent)
			feed_note(
				feed,
				"every packet counts as established: that needs a capture of both "
				"directions, and --to");
		if (report->totals.limits[i].lost)
			feed_note(feed,
				  "limit %s forgot a source in debt %llu times; raise max-sources",
				  policy->limits[i].name, report->totals.limits[i].lost);
	}
	if (policy->watch.rule_count && !feed->of_requests)
		feed_note(feed, "the rules of \"watch\" apply only to a log");
	for (int i = 0; feed->of_requests && i < policy->watch.rule_count; i++)
		note_lack(feed, "rule", policy->watch.rules[i].name,
			  rule_needs(&policy->watch.rules[i]));
	if (args->compare) {
		if (policy->limit_count > 1 || policy->limits[0].nr_classes > 1 ||
		    policy->limits[0].penalty.after)
			feed_note(feed,
				  "only limit %s is compared, without tiers, shares or penalty",
				  policy->limits[0].name);
		return;
	}
	if (report->refused_count && !report->refused_exact)
		feed_note(feed, "there were too many sources to count each: the most refused were "
				"kept, and their counts may be too low");
	if (report->offenders.overflowed)
		feed_note(feed, "only the first %d penalised sources were kept", MAX_PENALISED);
	if (report->offenders.count > replay->replay_output.top && (!args->json || args->html))
		feed_note(feed, "%zu of %zu penalised sources are shown; see --top and --json",
			  replay->replay_output.top, report->offenders.count);
}

int replay_command(const struct args *args)
{
	struct replay replay = { .replay_output = { .top = REPORT_SOURCES, .count = 1 } };
	struct error err;
	int status;

	status = check_usage(args) ?: input_top(args, &replay.replay_output.top);
	status = status ?: open_policy(args, &replay);
	status = status ?: args->pattern ? open_pattern(args, &replay) : open_files(args, &replay);
	if (!status && (dump_open(args->passed, &replay.dumps[false], &err) ?: dump_open(args->refused, &replay.dumps[true], &err) ?: run(&replay, &err)))
		status = fail(&err);
	for (int i = 0; i < 2; i++)
		if (dump_close(i ? args->refused : args->passed, replay.dumps[i], &err))
			status = status ?: fail(&err);
	if (!status) {
		add_notes(args, &replay);
		status = replay_output_present(args, &replay.replay_output);
	}
	for (int i = 0; i < ALGORITHM_COUNT; i++)
		trial_free(replay.trials[i]);
	free(replay.variants);
	feed_close(replay.feed);
	given_policy_close(&replay.source);
	return status;
}
