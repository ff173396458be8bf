#include "service/attacks/recorder.h"

#include "base/util.h"
#include "service/attacks/impact.h"
#include "service/attacks/saver.h"
#include "service/attacks/victims.h"
#include "service/metrics/exposition.h"
#include "service/notify/notify.h"
#include "service/services.h"

#define TICK_MS 1000
/* After the loop was held up, the next tick may come at once, with too little to give a rate. */
#define LEAST_SPAN_NS (500 * NS_PER_MS)

/* It is large, but a calm host never touches most of it. */
struct attack_recorder {
	struct daemon *daemon;
	bool has_news;
	__u64 begun[ARRAY_SIZE(attack_kind_names)];
	struct attack_saver saver;
	struct totals at_last_request; /* as of the gate's last report */
	struct attack_tracker tracker;
	struct impact_meter impact;
	struct packet_window window;
};

static void tell(void *context, enum attack_news news, const struct attack_record *record)
{
	static const char *const names[] = {
		[ATTACK_BEGAN] = "attack_began",
		[ATTACK_GREW] = "attack_grew",
		[ATTACK_ENDED] = "attack_ended",
	};
	struct attack_recorder *recorder = context;
	json_t *event = json_pack("{ss}", "event", names[news]);

	recorder->has_news = true;
	recorder->begun[record->kind] += news == ATTACK_BEGAN;
	if (news == ATTACK_BEGAN)
		say("attack %llu began, at %llu/s: %s", record->id, record->peak_per_s,
		    attack_description(record));
	if (news == ATTACK_ENDED)
		say("attack %llu has ended: %llu %s were refused; see 'xdplimit attacks %s %llu'",
		    record->id, record->refused, attack_kind_names[record->kind],
		    recorder->daemon->ifname, record->id);
	json_object_update_new(event, attack_summary_json(record));
	notify_announce(recorder->daemon, event);
}

void attacks_note_requests(struct daemon *daemon, const struct request_second *second)
{
	struct attack_recorder *recorder = daemon_state(daemon, &attacks_service);
	struct error err;

	if (recorder && requests_sight(&recorder->at_last_request, &recorder->tracker,
				       daemon->inst.gen, second, &err))
		daemon_complain(daemon, &attacks_service, &err);
}

static void read_packets(struct attack_recorder *recorder)
{
	const struct generation *gen = recorder->daemon->inst.gen;
	struct tracked_attack *of_requests = requests_attack(&recorder->tracker);
	bool is_needed = window_may_hold_flood(&recorder->window);

	for_each_tracked(it, &recorder->tracker) is_needed |= tracked_is_live(it);
	if (!is_needed)
		return;
	window_read_samples(&recorder->window, gen);
	if (of_requests && of_requests->is_flooded)
		victims_locate_site(&of_requests->record, &recorder->window,
				    &gen->policy->gate.ports);
	victims_sight(&recorder->tracker, &recorder->window, gen, time_ns(CLOCK_REALTIME));
}

static void tick(void *state)
{
	struct attack_recorder *recorder = state;
	struct daemon *daemon = recorder->daemon;
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	struct error err;

	if (now_ns - recorder->window.end_ns < LEAST_SPAN_NS)
		return;
	if (window_advance(&recorder->window, daemon->inst.gen, now_ns, &err))
		daemon_complain(daemon, &attacks_service, &err);
	else
		read_packets(recorder);
	impact_measure(&recorder->impact, &recorder->tracker, daemon);
	tracker_review(&recorder->tracker, now_ns);
	saver_tick(&recorder->saver, recorder->has_news);
	recorder->has_news = false;
}

/* A new policy may number its limits otherwise, so the counting starts afresh. */
static bool follow(void *state, const struct generation *old)
{
	struct attack_recorder *recorder = state;
	const struct generation *gen = recorder->daemon->inst.gen;
	const struct policy *policy = gen->policy;
	struct rate notable = policy->notify.again_above;

	window_reset(&recorder->window, gen, time_ns(CLOCK_MONOTONIC));
	recorder->at_last_request = recorder->window.before;
	recorder->tracker.quiet_ms =
		policy->attacks.quiet_ms ? policy->attacks.quiet_ms : DEFAULT_QUIET_MS;
	recorder->tracker.notable_bits_per_s =
		notable.amount ? (__u64)(8e3 * (double)notable.amount / notable.period_ms) : 0;
	return true;
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return true;
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct attack_recorder *recorder = *state;

	recorder->tracker.tell = tell;
	recorder->tracker.context = recorder;
	recorder->saver.tracker = &recorder->tracker;
	recorder->saver.loop = daemon->loop;
	recorder->saver.store =
		history_path(daemon->state_directory, daemon->ifname, ATTACK_STORE_SUFFIX);
	follow(recorder, NULL);
	saver_load(&recorder->saver);
	saver_tick(&recorder->saver, true);
	return 0;
}

static void measure(void *state, struct exposition *out)
{
	struct attack_recorder *recorder = state;
	__u64 open[ARRAY_SIZE(attack_kind_names)] = {}, per_s[ARRAY_SIZE(open)] = {};

	for_each_tracked(it, &recorder->tracker)
	{
		if (it->state != TRACKED_OPEN)
			continue;
		open[it->record.kind]++;
		per_s[it->record.kind] += it->per_s;
	}
	expose_family(out, "attacks_active", "Attacks that have begun and not ended.");
	for (size_t i = 0; i < ARRAY_SIZE(open); i++)
		expose_count(out, LABELS("kind", attack_kind_names[i]), open[i]);
	expose_family(out, "attack_rate_per_second",
		      "Their packets or requests, in the last second.");
	for (size_t i = 0; i < ARRAY_SIZE(open); i++)
		expose_count(out, LABELS("kind", attack_kind_names[i]), per_s[i]);
	expose_family(out, "attacks_total", "Attacks that have begun.");
	for (size_t i = 0; i < ARRAY_SIZE(open); i++)
		expose_count(out, LABELS("kind", attack_kind_names[i]), recorder->begun[i]);
	expose_family(out, "attacks_unsaved", "1 while attacks cannot be written to the disk.");
	expose_count(out, NULL, !!recorder->saver.failure.text[0]);
}

/* An attack that goes on stays open, for the next service to take up. */
static void stop(void *state)
{
	struct attack_recorder *recorder = state;

	saver_finish(&recorder->saver);
}

const struct service attacks_service = {
	.name = "attacks",
	.wanted = wanted,
	.size = sizeof(struct attack_recorder),
	.start = start,
	.tick = tick,
	.tick_ms = TICK_MS,
	.follow = follow,
	.measure = measure,
	.stop = stop,
};
