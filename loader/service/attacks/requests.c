#include "service/attacks/requests.h"

#include "base/util.h"
#include "kernel/state/control.h"
#include "requests/tally.h"
#include "service/attacks/responses.h"

/* A small site is brought down by a hundred requests a second. */
#define LEAST_REFUSED_PER_S 30
/* A large one refuses some robots all day, but no more than one request in so many. */
#define USUAL_REFUSED_ONE_IN 10
/* An origin that sheds less than this, with no flood to name, is only having a busy moment. */
#define LEAST_SHED_PER_S 10

struct tracked_attack *requests_attack(struct attack_tracker *tracker)
{
	for_each_tracked(it, tracker) if (tracked_is_live(it) &&
					  it->record.kind == ATTACK_OF_REQUESTS) return it;
	return NULL;
}

static bool is_flood(const struct request_second *second)
{
	__u64 refused = senders_beyond_heaviest(second->refused_senders);

	if (second->is_strained && (second->signature || second->shed >= LEAST_SHED_PER_S))
		return true;
	return refused >= LEAST_REFUSED_PER_S &&
	       refused * USUAL_REFUSED_ONE_IN >= second->admitted + refused;
}

static void note_origin(struct attack_record *record, const struct policy *policy,
			const struct request_second *second)
{
	struct attack_impact *impact = &record->impact;
	bool observes = policy->observe || policy->adaptive.observe;

	attack_add_response(record, "(origin)", observes ? "observe" : "shed",
			    "the origin was strained, and served others first", second->shed);
	impact->origin_errors += second->errors;
	if (second->latency_ms <= impact->latency_ms)
		return;
	impact->latency_ms = second->latency_ms;
	impact->usual_latency_ms = second->unloaded_ms;
}

/* With no usual traffic to compare, no flood is named. A path that marks most of it must do. */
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
		attack_add_vector(record, vector.description, it->refused_per_s);
	}
}

int requests_sight(struct totals *before, struct attack_tracker *tracker,
		   const struct generation *gen, const struct request_second *second,
		   struct error *err)
{
	struct tracked_attack *attack = requests_attack(tracker);
	__u64 asked = second->admitted + second->refused;
	struct sighting sighting = { .end_ns = time_ns(CLOCK_MONOTONIC),
				     .span_ns = NS_PER_S,
				     .is_flooded = is_flood(second),
				     .offered = asked,
				     .passed = second->admitted,
				     .refused = second->refused,
				     .flood = asked };
	struct totals news;
	int ret = totals_advance(gen, before, &news, err);

	if (ret || (!attack && !sighting.is_flooded))
		return ret;
	if (!attack)
		attack = tracker_suspect(tracker, ATTACK_OF_REQUESTS, &sighting,
					 time_ns(CLOCK_REALTIME));
	if (!tracked_add(attack, &sighting))
		return 0;
	responses_add_written(&attack->record, gen, &news, AT_GATE, 1);
	attack_add_response(&attack->record, "(bans)", "forbid", "the client is denied or banned",
			    second->forbidden);
	note_origin(&attack->record, gen->policy, second);
	if (second->signature)
		attack_add_vector(&attack->record, second->signature, asked);
	else if (sighting.is_flooded && !second->is_strained)
		note_path(&attack->record, gen, second->refused);
	return 0;
}
