#include "commands/common/totals.h"

#include <math.h>
#include <stdio.h>

#include "base/util.h"

int sample_take(const struct args *args, struct sample *sample, struct error *err)
{
	int ret = instance_open(args->pin_root, args->operands[0], &sample->inst, err);

	sample->at_ns = time_ns(CLOCK_MONOTONIC);
	return ret ?: counters_read(sample->inst.gen, &sample->totals, err);
}

__u64 growth_per_second(__u64 before, __u64 now, __u64 elapsed_ns)
{
	return now < before ? 0 : llround((double)(now - before) * NS_PER_S / elapsed_ns);
}

static void to_rates(void *now, const void *before, size_t size, __u64 elapsed_ns)
{
	const __u64 *old = before;
	__u64 *new = now;

	for (size_t i = 0; i < size / sizeof(__u64); i++)
		new[i] = growth_per_second(old[i], new[i], elapsed_ns);
}

struct totals sample_rates(const struct sample *before, const struct sample *now)
{
	const struct policy *policy = now->inst.gen->policy;
	struct totals old = before->totals, rates = now->totals;

	/* The policy may have changed in between. */
	for (int i = 0; i < policy->limit_count; i++) {
		int ancestor = generation_find_limit(before->inst.gen, policy, i);

		old.limits[i] =
			ancestor < 0 ? (struct limit_counters){} : before->totals.limits[ancestor];
		old.queues[i] =
			ancestor < 0 ? (struct queue_counters){} : before->totals.queues[ancestor];
	}
	to_rates(&rates, &old, offsetof(struct totals, waiting), now->at_ns - before->at_ns);
	return rates;
}

static json_t *limit_json(const struct limit *limit, const struct limit_counters *counted)
{
	return json_pack("{ss sI sI sI sI sI sI sI}", "name", limit->name, "passed",
			 counted->passed.packets, "refused", counted->refused.packets,
			 "would_refuse", counted->would_refuse.packets, "passed_bytes",
			 counted->passed.bytes, "refused_bytes", counted->refused.bytes, "lost",
			 counted->lost, "penalties", counted->penalties);
}

static json_t *queue_json(const struct queue_counters *queue, __u64 waiting)
{
	return json_pack("{sI sI sI sI sf}", "queued", queue->queued, "delivered", queue->delivered,
			 "overflowed", queue->overflowed, "waiting", waiting, "mean_delay_ms",
			 queue_mean_delay_ms(queue));
}

json_t *totals_json(const struct policy *policy, const struct totals *totals)
{
	json_t *limits = json_array(), *reasons = json_object(), *details = json_object();
	const struct counter *queued = &totals->reasons[REASON_queued];

	for (int i = 0; i < policy->limit_count; i++) {
		json_t *limit = limit_json(&policy->limits[i], &totals->limits[i]);

		if (policy->limits[i].queue && totals->live)
			json_object_set_new(limit, "queue",
					    queue_json(&totals->queues[i], totals->waiting[i]));
		json_array_append_new(limits, limit);
	}
	for (int reason = 0; reason < REASON_COUNT; reason++)
		json_object_set_new(reasons, reason_name(reason),
				    json_integer(totals->reasons[reason].packets));
	for (int reason = PUBLIC_REASONS; reason < REASON_COUNT; reason++)
		json_object_set_new(details, reason_name(reason),
				    json_integer(totals->reasons[reason].packets));
	return json_pack(
		"{sI sI sI sI sI sI sI sI sI so so so}", "packets",
		totals->passed.packets + totals->refused.packets + queued->packets, "passed",
		totals->passed.packets, "refused", totals->refused.packets, "queued",
		queued->packets, "denied", totals->reasons[REASON_denied].packets, "banned",
		totals->reasons[REASON_banned].packets, "bytes",
		totals->passed.bytes + totals->refused.bytes + queued->bytes, "passed_bytes",
		totals->passed.bytes, "refused_bytes", totals->refused.bytes, "limits", limits,
		"reasons", reasons, "details", details);
}

json_t *live_counts_json(const struct generation *gen, const struct totals *totals)
{
	json_t *limits = json_array();

	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		if (totals->live_limits[i].packets)
			json_array_append_new(limits,
					      json_pack("{ss sI}", "name",
							limit_name(gen, FIRST_LIVE_LIMIT + i),
							"over", totals->live_limits[i].packets));
	return limits;
}

json_t *attached_totals_json(const struct generation *gen, const struct totals *totals)
{
	json_t *json = totals_json(gen->policy, totals);

	json_object_set_new(json, "live_limits", live_counts_json(gen, totals));
	return json;
}

static void print_verdict(const struct totals *totals, bool refused)
{
	const struct counter *sum = refused ? &totals->refused : &totals->passed;

	printf("%-24s %14llu %16llu\n", refused ? "refused" : "passed", sum->packets, sum->bytes);
	for (int reason = 0; reason < REASON_COUNT; reason++) {
		const struct counter *it = &totals->reasons[reason];

		if (reason != REASON_queued && reason_refuses(reason) == refused && it->packets)
			printf("  %-22s %14llu %16llu\n", reason_name(reason), it->packets,
			       it->bytes);
	}
}

void totals_print(const struct policy *policy, const struct totals *totals)
{
	printf("%-24s %14s %16s\n", "", "PACKETS", "BYTES");
	print_verdict(totals, false);
	print_verdict(totals, true);
	if (totals->reasons[REASON_queued].packets)
		printf("%-24s %14llu %16llu\n", "queued", totals->reasons[REASON_queued].packets,
		       totals->reasons[REASON_queued].bytes);
	if (policy->limit_count)
		printf("\n%-24s %14s %16s %14s\n", "LIMIT", "PASSED", "REFUSED", "WOULD REFUSE");
	for (int i = 0; i < policy->limit_count; i++)
		printf("%-24s %14llu %16llu %14llu\n", policy->limits[i].name,
		       totals->limits[i].passed.packets, totals->limits[i].refused.packets,
		       totals->limits[i].would_refuse.packets);
	for (int i = 0; i < policy->limit_count; i++) {
		const struct queue_counters *queue = &totals->queues[i];

		if (queue->queued || totals->waiting[i])
			printf("queue of %s: %llu waiting, %llu delivered after %.1f ms on "
			       "average, %llu overflowed\n",
			       policy->limits[i].name, totals->waiting[i], queue->delivered,
			       queue_mean_delay_ms(queue), queue->overflowed);
	}
}
