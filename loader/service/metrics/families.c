/* What the limiter reports. docs/reference/metrics.md lists the same. */
#include "kernel/attach/change.h"
#include "kernel/attach/join.h"
#include "kernel/flood/live_limits.h"
#include "kernel/state/counters.h"
#include "kernel/state/rates.h"
#include "kernel/state/table_reader.h"
#include "service/metrics/metrics.h"

/* Enough to know a table's use to within half a percent of its slots. */
#define MEASURED_SETS 8192

struct scrape {
	const struct policy *policy;
	struct totals totals;
	const struct dynset_count *entries;
	struct table_use tables[MAX_LIMITS];
	struct rate_class classes[MAX_LIMITS][MAX_CLASSES];
};

static int take_reading(const struct generation *gen, struct scrape *reading, struct error *err)
{
	int ret = counters_read(gen, &reading->totals, err);

	for (int i = 0; !ret && i < gen->policy->limit_count; i++) {
		ret = table_measure(gen, i, generation_now_ns(gen), MEASURED_SETS,
				    &reading->tables[i], err);
		for (int cls = 0; !ret && cls < gen->policy->limits[i].nr_classes; cls++)
			ret = rate_class_read_effective(gen, i, cls, &reading->classes[i][cls],
							err);
	}
	return ret;
}

static __u64 amount(const struct counter *tally, bool bytes)
{
	return bytes ? tally->bytes : tally->packets;
}

static void expose_reasons(struct exposition *out, const struct totals *totals, bool bytes)
{
	for (int reason = 0; reason < REASON_COUNT; reason++) {
		const char *verdict = reason_refuses(reason) ? "refused" : "passed";

		expose_count(out,
			     LABELS("verdict", reason == REASON_queued ? "queued" : verdict,
				    "reason", reason_name(reason)),
			     amount(&totals->reasons[reason], bytes));
	}
}

static void expose_verdicts(struct exposition *out, const struct scrape *reading, bool bytes)
{
	for (int i = 0; i < reading->policy->limit_count; i++) {
		const struct limit_counters *counted = &reading->totals.limits[i];
		const char *name = reading->policy->limits[i].name;

		expose_count(out, LABELS("limit", name, "verdict", "passed"),
			     amount(&counted->passed, bytes));
		expose_count(out, LABELS("limit", name, "verdict", "refused"),
			     amount(&counted->refused, bytes));
		expose_count(out, LABELS("limit", name, "verdict", "would_refuse"),
			     amount(&counted->would_refuse, bytes));
	}
}

static void expose_traffic(struct exposition *out, const struct scrape *reading)
{
	expose_family(out, "packets_total", "Packets, by verdict and the reason for it.");
	expose_reasons(out, &reading->totals, false);
	expose_family(out, "bytes_total", "Bytes, by verdict and the reason for it.");
	expose_reasons(out, &reading->totals, true);
	expose_family(out, "limit_packets_total", "Packets charged to a limit, or refused by it.");
	expose_verdicts(out, reading, false);
	expose_family(out, "limit_bytes_total", "Bytes charged to a limit, or refused by it.");
	expose_verdicts(out, reading, true);
}

static void expose_joined(struct exposition *out, const struct instance *inst,
			  const struct totals *totals, bool bytes)
{
	expose_family(out, bytes ? "joined_bytes_total" : "joined_packets_total",
		      bytes ? "Bytes, by the joined interface that they came in by."
			    : "Packets, by the joined interface that they came in by.");
	for (int i = 0; !joined_are_none(inst) && i < 2 * MAX_IFACES; i++)
		if (instance_iface(inst, i / 2))
			expose_count(out,
				     LABELS("ingress", instance_iface(inst, i / 2)->name, "verdict",
					    i % 2 ? "refused" : "passed"),
				     amount(&totals->ifaces[i / 2][i % 2], bytes));
}

static void expose_classes(struct exposition *out, const struct scrape *reading, bool bursts)
{
	for (int i = 0; i < reading->policy->limit_count; i++) {
		const struct limit *limit = &reading->policy->limits[i];

		for (int cls = 0; cls < limit->nr_classes; cls++) {
			const struct rate_class *live = &reading->classes[i][cls];
			const char *const *labels =
				LABELS("limit", limit->name, limit->has_shares ? "share" : "tier",
				       cls ? limit->classes[cls].name : "", "unit",
				       count_names[limit->count]);

			if (!bursts)
				expose_real(out, labels,
					    (double)live->rate * 1000 /
						    limit->classes[cls].rate.period_ms);
			else if (!limit_is_window(limit))
				expose_count(out, labels, live->burst);
		}
	}
}

static void expose_queues(struct exposition *out, const struct scrape *reading)
{
	const struct queue_counters *queues = reading->totals.queues;
	const struct limit *limits = reading->policy->limits;
	int count = reading->policy->limit_count;

	expose_family(out, "queue_waiting_packets", "Packets in a limit's queues.");
	for (int i = 0; i < count; i++)
		if (limits[i].queue)
			expose_count(out, LABELS("limit", limits[i].name),
				     reading->totals.waiting[i]);
	expose_family(out, "queue_packets_total", "Packets that have left a limit's queues.");
	for (int i = 0; i < count; i++) {
		if (!limits[i].queue)
			continue;
		expose_count(out, LABELS("limit", limits[i].name, "fate", "delivered"),
			     queues[i].delivered);
		expose_count(out, LABELS("limit", limits[i].name, "fate", "overflowed"),
			     queues[i].overflowed);
	}
	expose_family(out, "queue_delay_seconds_total",
		      "The time that delivered packets have waited.");
	for (int i = 0; i < count; i++)
		if (limits[i].queue)
			expose_real(out, LABELS("limit", limits[i].name),
				    (double)queues[i].waited_us / 1e6);
}

static void expose_limits(struct exposition *out, const struct scrape *reading)
{
	const struct limit_counters *counted = reading->totals.limits;
	const struct limit *limits = reading->policy->limits;
	int count = reading->policy->limit_count;

	expose_family(out, "limit_rate_per_second", "The rate in force, live edits included.");
	expose_classes(out, reading, false);
	expose_family(out, "limit_burst", "The burst in force, live edits included.");
	expose_classes(out, reading, true);
	expose_family(out, "table_slots", "Slots in a limit's table: two for each of max-sources.");
	for (int i = 0; i < count; i++)
		expose_count(out, LABELS("limit", limits[i].name), reading->tables[i].slots);
	expose_family(out, "table_used_slots", "Slots in debt; estimated for a large table.");
	for (int i = 0; i < count; i++)
		expose_count(out, LABELS("limit", limits[i].name), reading->tables[i].used);
	expose_family(out, "table_lost_slots_total", "Slots given away while still in debt.");
	for (int i = 0; i < count; i++)
		expose_count(out, LABELS("limit", limits[i].name), counted[i].lost);
	expose_family(out, "penalties_total", "Bans and memberships that a limit has imposed.");
	for (int i = 0; i < count; i++)
		expose_count(out, LABELS("limit", limits[i].name), counted[i].penalties);
}

static void expose_entry_counts(struct exposition *out, const char *group,
				const struct entry_counts *entry_counts)
{
	expose_count(out, LABELS("group", group, "origin", "manual"), entry_counts->manual);
	expose_count(out, LABELS("group", group, "origin", "penalty"), entry_counts->earned);
}

static void expose_entries(struct exposition *out, const struct scrape *reading)
{
	expose_family(out, "bans", "Addresses and prefixes that are banned now.");
	expose_entry_counts(out, "", &reading->entries->bans);
	expose_family(out, "group_live_members", "Members of a group besides the policy's own.");
	for (int i = 0; i < reading->policy->group_count; i++)
		expose_entry_counts(out, reading->policy->groups[i].name,
				    &reading->entries->members[i]);
}

static void expose_live_limits(struct exposition *out, const struct generation *gen,
			       const struct totals *totals)
{
	struct live_limit limit;

	expose_family(out, "adaptive_active", "1 while a live limit is in force.");
	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		expose_count(out, LABELS("limit", limit_name(gen, FIRST_LIVE_LIMIT + i)),
			     live_limit_read(gen, i, &limit));
	expose_family(out, "adaptive_packets_total", "Packets beyond the rate of a live limit.");
	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		expose_count(out, LABELS("limit", limit_name(gen, FIRST_LIVE_LIMIT + i)),
			     totals->live_limits[i].packets);
}

int metrics_expose(const struct instance *inst, const struct dynset_count *entries,
		   struct exposition *out, struct error *err)
{
	const struct generation *gen = inst->gen;
	struct scrape reading = { .policy = gen->policy, .entries = entries };
	int ret = take_reading(gen, &reading, err);

	if (ret)
		return ret;
	expose_family(out, "build_info", "The version of the attached program.");
	expose_count(out, LABELS("version", gen->version), 1);
	expose_family(out, "change_unconfirmed",
		      "1 while a change will undo itself unless confirmed.");
	expose_count(out, NULL, change_time_left_ms(gen) > 0);
	expose_traffic(out, &reading);
	expose_joined(out, inst, &reading.totals, false);
	expose_joined(out, inst, &reading.totals, true);
	expose_limits(out, &reading);
	expose_queues(out, &reading);
	expose_entries(out, &reading);
	expose_live_limits(out, gen, &reading.totals);
	return 0;
}
