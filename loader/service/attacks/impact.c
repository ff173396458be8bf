#include "service/attacks/impact.h"

#include "base/util.h"
#include "service/health.h"

#define HEALTH_EVERY_S 5

static __u64 growth(__u64 now, __u64 before)
{
	return now - MIN(now, before);
}

static void add_gauges(struct attack_impact *impact, const struct gauges *now,
		       const struct gauges *before)
{
	__u64 softirq_ns = 0, percent;

	impact->card_drops += growth(now->card_drops, before->card_drops);
	for (int port = 0; port < PORT_COUNT; port++)
		impact->socket_drops += growth(now->udp_drops[port], before->udp_drops[port]);
	for (int cpu = 0; cpu < MAX_GAUGED_CPUS; cpu++)
		softirq_ns = MAX(softirq_ns, growth(now->softirq_ns[cpu], before->softirq_ns[cpu]));
	percent = MIN(100 * softirq_ns / (now->at_ns - before->at_ns), 100);
	impact->softirq_percent = MAX(impact->softirq_percent, percent);
}

static bool is_under_flood(const struct tracked_attack *attack)
{
	return tracked_is_live(attack) && attack->is_flooded;
}

void impact_measure(struct impact_meter *meter, struct attack_tracker *tracker,
		    const struct daemon *daemon)
{
	struct gauges *before = &meter->readings[meter->newest];
	struct gauges *now = &meter->readings[!meter->newest];
	bool is_flooded = false;
	struct faults faults;

	for_each_tracked(it, tracker) is_flooded |= is_under_flood(it);
	if (!is_flooded) {
		meter->seconds = 0;
		return;
	}
	gauges_read(daemon->inst.gen, now);
	meter->newest = !meter->newest;
	if (!meter->seconds++)
		return;
	faults.count = 0;
	if ((meter->seconds - 2) % HEALTH_EVERY_S == 0)
		health_check(&daemon->inst, daemon->services, true, &faults);
	for_each_tracked(it, tracker)
	{
		if (!is_under_flood(it))
			continue;
		add_gauges(&it->record.impact, now, before);
		for (__u64 i = 0; i < faults.count; i++)
			attack_add_fault(&it->record, faults.items[i].check, faults.items[i].text);
	}
}
