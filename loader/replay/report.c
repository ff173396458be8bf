#include "replay/report.h"

#include "base/pacer.h"
#include "base/util.h"

struct trial {
	struct report report;
	struct engine engine;
	struct ranking ranking;
	struct pacer *pacer;
	unsigned __int128 waited_ns;
};

int trial_start(const struct policy *policy, const struct lists *lists, struct trial **trial,
		struct error *err)
{
	*trial = must(calloc(1, sizeof(**trial)));
	(*trial)->report.policy = policy;
	(*trial)->pacer = pacer_new(PACER_ROOM_BYTES);
	return engine_open(&(*trial)->engine, policy, lists, false, err);
}

void trial_free(struct trial *trial)
{
	if (!trial)
		return;
	engine_close(&trial->engine);
	pacer_free(trial->pacer);
	offenders_free(&trial->report.offenders);
	free(trial->report.refused);
	free(trial);
}

void trial_cover(struct trial *trial, __u64 at_ns)
{
	timeline_at(&trial->report.timeline, at_ns);
}

struct queued {
	struct waiter waiter;
	struct prefix source;
};

static void deliver_until(struct trial *trial, __u64 now_ns)
{
	struct report *report = &trial->report;
	struct waiter *waiter;

	while ((waiter = pacer_take(trial->pacer, now_ns))) {
		__u64 delay_ns = waiter->left_ns - waiter->arrived_ns;

		timeline_at(&report->timeline, waiter->left_ns)->passed++;
		ranking_count(&trial->ranking, &((struct queued *)waiter)->source, false);
		report->waits.delivered++;
		report->waits.max_ns = MAX(report->waits.max_ns, delay_ns);
		trial->waited_ns += delay_ns;
		free(waiter);
	}
}

static void enqueue(struct trial *trial, const struct fate *fate, const struct prefix *source)
{
	struct queued *queued = must(malloc(sizeof(*queued)));

	*queued = (struct queued){ { .bytes = sizeof(*queued) + fate->seen.length }, *source };
	queued = (struct queued *)pacer_add(trial->pacer, fate->meta, &queued->waiter);
	if (!queued)
		return;
	ranking_count(&trial->ranking, &queued->source, true);
	trial->report.waits.overflowed++;
	free(queued);
}

int trial_offer(struct trial *trial, const struct arrival *arrival, struct error *err)
{
	struct prefix source;
	struct fate fate;
	struct bin *bin;
	bool refused;
	int ret;

	if (arrival->sent) {
		trial->report.sent++;
		return engine_show_sent(&trial->engine, arrival, err);
	}
	ret = engine_run(&trial->engine, arrival, &fate, err);
	if (ret)
		return ret;
	deliver_until(trial, arrival->at_ns);
	bin = timeline_at(&trial->report.timeline, arrival->at_ns);
	bin->offered++;
	source = (struct prefix){ fate.seen.source, .ipv6 = fate.seen.flags & PKT_F_IPV6 };
	if (fate.seen.reason == REASON_queued) {
		enqueue(trial, &fate, &source);
		return 0;
	}
	refused = reason_refuses(fate.seen.reason);
	bin->passed += !refused;
	if (fate.seen.flags & PKT_F_IP)
		ranking_count(&trial->ranking, &source, refused);
	return offenders_check(&trial->report.offenders, &trial->engine, &fate.seen, err)
		       ?: refused;
}

int trial_finish(struct trial *trial, size_t sources, const struct report **result,
		 struct error *err)
{
	struct report *report = &trial->report;

	deliver_until(trial, ~0ULL);
	report->waits.mean_ns = trial->waited_ns / MAX(report->waits.delivered, 1);
	report->refused = must(calloc(sources + 1, sizeof(*report->refused)));
	report->refused_count = ranking_finish(&trial->ranking, sources, report->refused);
	report->refused_exact = !trial->ranking.forgot;
	*result = report;
	return counters_read(trial->engine.sim.gen, &report->totals, err);
}
