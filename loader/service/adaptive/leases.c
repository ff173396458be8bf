#include "service/adaptive/leases.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "flood/attacks.h"
#include "flood/signature.h"
#include "flood/traffic.h"
#include "kernel/flood/live_limits.h"
#include "service/adaptive/apply.h"

#define MEMORY_NS (600 * NS_PER_S)
/* More than a step, so that no limit lapses before it can go dormant. */
#define LAST_MOMENT_NS (2 * NS_PER_S)

/* A limit that only observes holds nothing back once the policy stops observing. */
static bool read_holder(const struct generation *gen, int index, struct live_limit *limit)
{
	return live_limit_read_any(gen, index, limit) && limit->evidence != EVIDENCE_HARM &&
	       (!limit->observes || gen->policy->adaptive.observe);
}

/* SYNs and Initials that lead to connections are a crowd, however many they are. */
static bool is_still_flood(const struct live_limit *limit, const struct traffic *traffic,
			   double per_s)
{
	if (limit->evidence == EVIDENCE_VERIFIABLE && signature_is_of_syns(&limit->signature))
		per_s = fmin(per_s, 2 * traffic_unfinished_rate(traffic));
	if (limit->evidence == EVIDENCE_UNREPEATED &&
	    traffic_follow_up_rate(traffic, &limit->signature) >= per_s / 2)
		return false;
	return per_s > limit->per_s &&
	       per_s > fmin(LEAST_FLOOD_PER_S, (double)limit->flood_per_s / 2);
}

static void review_hit(struct leases *leases, const struct generation *gen, int index,
		       const struct live_limit *limit, double per_s)
{
	__u64 now_ns = generation_now_ns(gen);

	leases->hit_ns[index] = now_ns;
	leases->busy |= 1U << index;
	leases->limited_per_s[limit->evidence % EVIDENCE_HARM] += per_s;
	if (limit->dormant) {
		live_limit_set_dormant(gen, index, false);
		adaptive_say(limit, per_s);
	}
	if (limit->dormant || limit->until_ns < now_ns + LEASE_NS / 2)
		live_limit_renew(gen, index, limit, LEASE_NS);
}

static void review_idle(const struct leases *leases, const struct generation *gen, int index,
			const struct live_limit *limit, double per_s)
{
	__u64 now_ns = generation_now_ns(gen);

	/* What reaches its rate without being a flood may be honest. */
	if (limit->dormant && per_s > limit->per_s && !evidence_suffices(limit->evidence)) {
		live_limit_withdraw(gen, index, limit);
	} else if (limit->until_ns < now_ns + LAST_MOMENT_NS &&
		   now_ns < MAX(leases->hit_ns[index], limit->since_ns) + MEMORY_NS) {
		live_limit_set_dormant(gen, index, true);
		live_limit_renew(gen, index, limit, LEASE_NS);
	}
}

void leases_review(struct leases *leases, const struct generation *gen, struct traffic *traffic)
{
	struct live_limit limit;

	leases->busy = 0;
	memset(leases->limited_per_s, 0, sizeof(leases->limited_per_s));
	for (int i = 0; i < MAX_LIVE_LIMITS; i++) {
		double per_s;

		if (!read_holder(gen, i, &limit))
			continue;
		per_s = traffic_remove(traffic, &limit);
		if (limit.manual) {
			leases->busy |= 1U << i;
			leases->limited_per_s[EVIDENCE_NONE] += per_s;
		} else if (limit.observes != gen->policy->adaptive.observe) {
			live_limit_withdraw(gen, i, &limit);
		} else if (is_still_flood(&limit, traffic, per_s)) {
			review_hit(leases, gen, i, &limit, per_s);
		} else {
			review_idle(leases, gen, i, &limit, per_s);
		}
	}
}

void leases_set_aside(const struct generation *gen, struct traffic *traffic)
{
	struct live_limit limit;

	for (int i = 0; i < MAX_LIVE_LIMITS; i++)
		if (read_holder(gen, i, &limit))
			traffic_remove(traffic, &limit);
}
