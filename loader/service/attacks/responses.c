#include "service/attacks/responses.h"

#include <math.h>

#include "base/util.h"
#include "flood/describe.h"
#include "flood/signature.h"
#include "kernel/state/rates.h"

/* A counter starts again when its limit is replaced. */
static void subtract(struct counter *now, const struct counter *before, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		now[i].packets -= MIN(now[i].packets, before[i].packets);
		now[i].bytes -= MIN(now[i].bytes, before[i].bytes);
	}
}

int totals_advance(const struct generation *gen, struct totals *before, struct totals *news,
		   struct error *err)
{
	struct totals now;
	int ret = counters_read(gen, &now, err);

	if (ret)
		return ret;
	*news = now;
	subtract(news->reasons, before->reasons, ARRAY_SIZE(now.reasons));
	subtract(news->live_limits, before->live_limits, ARRAY_SIZE(now.live_limits));
	subtract(&news->passed, &before->passed, 1);
	subtract(&news->refused, &before->refused, 1);
	for (size_t i = 0; i < ARRAY_SIZE(now.limits); i++)
		subtract(&news->limits[i].refused, &before->limits[i].refused, 1);
	*before = now;
	return 0;
}

static __u64 part(const struct counter *counter, double share)
{
	return llround((double)counter->packets * share);
}

static const char *whose_rate(const struct limit *limit)
{
	static const char *const words[] = {
		[PER_SOURCE] = "from one source",	  [PER_FLOW] = "in one flow",
		[PER_DESTINATION] = "to one destination", [PER_GROUP] = "from one group",
		[PER_ALL] = "from all sources together",
	};

	return limit_has_aliases(limit) ? "from one client" : words[limit->per];
}

static struct quantity reason_of(const struct generation *gen, int index)
{
	const struct limit *limit = limit_at(gen->policy, index);
	struct error ignored; /* then the policy's own rate is told */
	struct quantity text;
	struct rate_class cls;
	struct rate rate;

	if (rate_class_read_effective(gen, index, 0, &cls, &ignored))
		cls = rate_class_configured(gen, index, 0);
	rate = (struct rate){ cls.rate, limit->classes[0].rate.period_ms };
	if (limit->count == COUNT_OPEN_CONNECTIONS)
		snprintf(text.text, sizeof(text.text), "more than %llu open connections %s",
			 cls.burst, whose_rate(limit));
	else
		snprintf(text.text, sizeof(text.text), "more than %.40s %s",
			 rate_format(rate, limit->count == COUNT_BYTES).text, whose_rate(limit));
	return text;
}

static const char *action_of(const struct limit *limit)
{
	if (limit->at == AT_GATE && limit->action == ACTION_DROP)
		return "busy";
	return action_name(limit->action);
}

void responses_add_written(struct attack_record *record, const struct generation *gen,
			   const struct totals *news, enum venue at, double share)
{
	for (int i = 0; i < gen->nr_limits; i++) {
		const struct limit *limit = limit_at(gen->policy, i);
		__u64 refused = part(&news->limits[i].refused, share);

		if (refused && limit->at == at)
			attack_add_response(record, limit->name, action_of(limit),
					    reason_of(gen, i).text, refused);
	}
}

void responses_add_listed(struct attack_record *record, const struct totals *news, double share)
{
	attack_add_response(record, "(deny)", "drop", "the source is on a deny list",
			    part(&news->reasons[REASON_denied], share));
	attack_add_response(record, "(bans)", "drop", "the source is banned",
			    part(&news->reasons[REASON_banned], share));
}

void responses_add_live(struct attack_record *record, const struct generation *gen, int index,
			const struct live_limit *limit, __u64 refused)
{
	const char *action = "drop";
	const char *reason = limit_reason_text(limit);

	if (limit->verifies && signature_is_verifiable(&limit->signature))
		action = "verify";
	if (limit->observes || gen->policy->observe)
		action = "observe";
	attack_add_response(record, limit_name(gen, FIRST_LIVE_LIMIT + index), action,
			    reason ? reason : "", refused);
}
