#include "service/attacks/tracker.h"

#include <math.h>

#include "base/util.h"

/* The first second of a flood is only a part of one, so its rate would be told too low. */
#define LEAST_SIGHTINGS 2
/* A flood of requests takes a few to name, and the news is of more use with the name. */
#define UNNAMED_SIGHTINGS 5

/* Less than this is a burst, such as a crowd has. */
static const __u64 least_flood[] = {
	[ATTACK_OF_PACKETS] = 1000,
	[ATTACK_OF_REQUESTS] = 200,
};

/* Few are live, so a full table is one of ended attacks that cannot be saved. The oldest goes. */
static struct tracked_attack *make_room(struct attack_tracker *tracker)
{
	struct tracked_attack *oldest = NULL;

	for_each_tracked(it, tracker)
	{
		if (it->state == TRACKED_FREE)
			return it;
		if (it->state == TRACKED_ENDED && (!oldest || it->record.id < oldest->record.id))
			oldest = it;
	}
	return oldest ? oldest : tracker->attacks;
}

struct tracked_attack *tracker_suspect(struct attack_tracker *tracker, enum attack_kind kind,
				       const struct sighting *first, __u64 wall_ns)
{
	struct tracked_attack *attack = make_room(tracker);

	*attack = (struct tracked_attack){
		.state = TRACKED_SUSPECTED,
		.began_ns = first->end_ns - first->span_ns,
		.last_ns = first->end_ns,
		.record = { .kind = kind,
			    .began_ns = wall_ns - first->span_ns,
			    .last_ns = wall_ns,
			    .quiet_ms = tracker->quiet_ms,
			    .curve.bin_ns = NS_PER_S },
	};
	return attack;
}

static void end(struct attack_tracker *tracker, struct tracked_attack *attack)
{
	attack->state = TRACKED_ENDED;
	attack->changes++;
	attack->record.is_interrupted = attack->is_unwatched;
	attack_end(&attack->record);
	tracker->tell(tracker->context, ATTACK_ENDED, &attack->record);
}

void tracker_resume(struct attack_tracker *tracker, const struct attack_record *record,
		    __u64 now_ns, __u64 wall_ns)
{
	struct tracked_attack *attack = make_room(tracker);

	/* These may be from before the boot. They wrap, and only their differences are used. */
	*attack = (struct tracked_attack){
		.state = TRACKED_OPEN,
		.began_ns = now_ns - (wall_ns - record->began_ns),
		.last_ns = now_ns - (wall_ns - record->last_ns),
		.told_bits_per_s = record->peak_bits_per_s,
		.record = *record,
	};
	attack->is_unwatched = attack_may_go_on(record);
	attack->is_flooded = attack->is_unwatched;
	/* After a crash, the record lacks its last few seconds. */
	if (wall_ns < record->last_ns ||
	    wall_ns - record->last_ns > tracker->quiet_ms * NS_PER_MS + RECORD_SAVE_NS)
		end(tracker, attack);
}

__u64 sighting_per_s(const struct sighting *sighting, double count)
{
	return llround(count * NS_PER_S / (double)sighting->span_ns);
}

/* A sighting is longer than a second if the service was held up. */
static void add_to_curve(struct tracked_attack *attack, const struct sighting *sighting)
{
	__u64 from_ns = sighting->end_ns - sighting->span_ns - attack->began_ns;
	__u64 seconds = MAX((sighting->span_ns + NS_PER_S / 2) / NS_PER_S, 1);

	if ((__s64)from_ns < 0)
		from_ns = 0;
	for (__u64 i = 0; i < seconds; i++) {
		struct bin *bin =
			timeline_at(&attack->record.curve, from_ns + i * NS_PER_S + NS_PER_S / 2);

		bin->offered += (sighting->offered + i) / seconds;
		bin->passed += (sighting->passed + i) / seconds;
	}
}

bool tracked_add(struct tracked_attack *attack, const struct sighting *sighting)
{
	struct attack_record *record = &attack->record;
	/* The second in which a flood stops may have too little of it to count as flooded. */
	bool counts = sighting->is_flooded || attack->is_flooded;

	add_to_curve(attack, sighting);
	attack->changes++;
	attack->sightings++;
	record->pulses += sighting->is_flooded && !attack->is_flooded;
	attack->is_flooded = sighting->is_flooded;
	attack->per_s =
		sighting->is_flooded ? sighting_per_s(sighting, (double)sighting->flood) : 0;
	if (counts) {
		record->refused += sighting->refused;
		record->impact.passed += sighting->passed;
	}
	if (!sighting->is_flooded)
		return counts;
	attack->is_unwatched = false;
	attack->flood += sighting->flood;
	attack->last_ns = sighting->end_ns;
	record->last_ns = record->began_ns + (attack->last_ns - attack->began_ns);
	record->peak_per_s = MAX(record->peak_per_s, attack->per_s);
	record->peak_bits_per_s = MAX(record->peak_bits_per_s,
				      sighting_per_s(sighting, 8 * (double)sighting->flood_bytes));
	return true;
}

static bool is_worth_telling(const struct tracked_attack *attack)
{
	const struct attack_record *record = &attack->record;

	return attack->flood >= least_flood[record->kind] &&
	       attack->sightings >= (record->vector_count ? LEAST_SIGHTINGS : UNNAMED_SIGHTINGS);
}

static void review(struct attack_tracker *tracker, struct tracked_attack *attack, __u64 now_ns)
{
	struct attack_record *record = &attack->record;
	__u64 notable = tracker->notable_bits_per_s;

	record->quiet_ms = tracker->quiet_ms;
	if (attack->state == TRACKED_SUSPECTED && is_worth_telling(attack)) {
		attack->state = TRACKED_OPEN;
		attack->told_bits_per_s = record->peak_bits_per_s;
		tracker->last_id = tracker->last_id % MAX_ATTACK_ID + 1;
		record->id = tracker->last_id;
		tracker->tell(tracker->context, ATTACK_BEGAN, record);
	}
	if (attack->state == TRACKED_OPEN && attack->told_bits_per_s < notable &&
	    record->peak_bits_per_s >= notable) {
		attack->told_bits_per_s = record->peak_bits_per_s;
		tracker->tell(tracker->context, ATTACK_GREW, record);
	}
	if (now_ns - attack->last_ns < tracker->quiet_ms * NS_PER_MS)
		return;
	if (attack->state == TRACKED_OPEN)
		end(tracker, attack);
	else
		attack->state = TRACKED_FREE;
}

void tracker_review(struct attack_tracker *tracker, __u64 now_ns)
{
	for_each_tracked(it, tracker) if (tracked_is_live(it)) review(tracker, it, now_ns);
}
