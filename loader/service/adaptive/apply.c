#include "service/adaptive/apply.h"

#include "flood/describe.h"
#include "kernel/flood/live_limits.h"

void adaptive_say(const struct live_limit *limit, double per_s)
{
	say("adaptive: %s %.0f/s of %s (%s)", limit->observes ? "would limit" : "limiting", per_s,
	    limit->text, limit_reason_text(limit));
}

int adaptive_apply(struct daemon *daemon, struct live_limit *limit, __u64 for_ns, __u32 *busy,
		   struct error *err)
{
	const struct generation *gen = daemon->inst.gen;
	int ret = daemon_lock(daemon, err);

	limit->observes = gen->policy->adaptive.observe;
	if (!ret)
		ret = live_limit_apply(gen, limit, for_ns, busy, err);
	daemon_unlock(daemon);
	if (ret >= 0)
		adaptive_say(limit, (double)limit->flood_per_s);
	return ret;
}
