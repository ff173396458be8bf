#include "service/attacks/requests.h"

#include <math.h>

#include "base/util.h"
#include "kernel/state/control.h"
#include "requests/tally.h"
#include "service/attacks/responses.h"

/* A small site is brought down by a hundred requests a second. */
#define LEAST_REFUSED_PER_S 30
/* A large one refuses some robots all day, but no more than one request in so many. */
#define USUAL_REFUSED_ONE_IN 10
/* Notes of shedding and the gate's reports each come once a second, in either order. */
#define SHEDDING_NS (1500 * NS_PER_MS)

struct tracked_attack *requests_attack(struct attack_tracker *tracker)
{
	for_each_tracked(it, tracker) if (tracked_is_live(it) &&
					  it->record.kind == ATTACK_OF_REQUESTS) return it;
	return NULL;
}

static struct tracked_attack *find_or_suspect(struct attack_tracker *tracker, __u64 now_ns)
{
	struct tracked_attack *attack = requests_attack(tracker);
	struct sighting first = { now_ns, NS_PER_S };

	if (attack)
		return attack;
	return tracker_suspect(tracker, ATTACK_OF_REQUESTS, &first, time_ns(CLOCK_REALTIME));
}

static bool is_flood(const struct request_second *second)
{
	__u64 refused = senders_beyond_heaviest(second->refused_senders);

	return refused >= LEAST_REFUSED_PER_S &&
	       refused * USUAL_REFUSED_ONE_IN >= second->admitted + refused;
}

/* A path has no query, and it is kept only if it marks most of the flood. */
static void note_path(struct attack_record *record, const struct generation *gen, __u64 refused)
{
	struct attack_vector vector;
	struct top_requests top;

	if (!control_read_requests(gen, &top))
		return;
	for (const struct hits *it = top.paths; it < top.paths + TOP_REQUESTS; it++) {
		if (2ULL * it->refused_per_s <= refused)
			continue;
		snprintf(vector.description, sizeof(vector.description),
			 "requests for %s from many clients", hits_text(it).text);
		attack_add_vector(record, vector.description,
				  (__u64)it->refused_per_s + it->passed_per_s);
	}
}

int requests_sight(struct request_watch *watch, struct attack_tracker *tracker,
		   const struct generation *gen, const struct request_second *second,
		   struct error *err)
{
	__u64 now_ns = time_ns(CLOCK_MONOTONIC), asked = second->admitted + second->refused;
	bool is_shedding = now_ns < watch->shedding_until_ns && second->refused;
	struct sighting sighting = { .end_ns = now_ns,
				     .span_ns = NS_PER_S,
				     .is_flooded = is_shedding || is_flood(second),
				     .offered = asked,
				     .passed = second->admitted,
				     .refused = second->refused,
				     .flood = asked };
	struct tracked_attack *attack;
	struct totals news;
	int ret = totals_advance(gen, &watch->before, &news, err);

	if (ret || (!sighting.is_flooded && !requests_attack(tracker)))
		return ret;
	attack = find_or_suspect(tracker, now_ns);
	if (!tracked_add(attack, &sighting))
		return 0;
	responses_add_written(&attack->record, gen, &news, AT_GATE, 1);
	attack_add_response(&attack->record, "(bans)", "forbid", "the client is denied or banned",
			    second->forbidden);
	if (sighting.is_flooded && !(is_shedding && watch->has_signature))
		note_path(&attack->record, gen, second->refused);
	return 0;
}

void requests_note_shedding(struct request_watch *watch, struct attack_tracker *tracker,
			    const struct shedding_note *note)
{
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	struct attack_record *record = &find_or_suspect(tracker, now_ns)->record;
	struct attack_impact *impact = &record->impact;

	watch->shedding_until_ns = now_ns + SHEDDING_NS;
	watch->has_signature = note->signature;
	if (note->signature)
		attack_add_vector(record, note->signature, note->refused);
	attack_add_response(record, "(origin)", note->action, note->reason, note->refused);
	impact->latency_ms = MAX(impact->latency_ms, (__u64)llround(note->latency_ms));
	impact->usual_latency_ms = llround(note->usual_latency_ms);
	impact->origin_errors += note->errors;
}
