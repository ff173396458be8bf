/*
 * When an attack begins and ends. It gathers the seconds in which one victim is flooded, whatever
 * the signatures and the limits, until that victim has been quiet for a while.
 *
 * Times are given as arguments, on the monotonic clock unless they say otherwise.
 */
#pragma once

#include "service/attacks/record.h"

/* Beyond so many at once, further victims count as one attack that is spread over them. */
#define MAX_VICTIMS 6
/* Those, the spread one, the one of requests, and ended ones that wait for room on the disk. */
#define MAX_TRACKED 32

/* What came for one victim in about a second. */
struct sighting {
	__u64 end_ns, span_ns;
	bool is_flooded;
	__u64 offered, passed, refused;
	__u64 flood, flood_bytes; /* what was refused, and what passed with the same signature */
};

enum tracked_state {
	TRACKED_FREE,
	TRACKED_SUSPECTED, /* too little has come to tell anybody */
	TRACKED_OPEN,
	TRACKED_ENDED, /* and not yet saved */
};

struct tracked_attack {
	enum tracked_state state;
	__u64 began_ns, last_ns;
	__u64 flood;	   /* so far */
	__u32 sightings;   /* likewise */
	__u64 per_s;	   /* the rate of its flood in the last of those */
	bool is_flooded;   /* likewise */
	bool is_unwatched; /* it is from an earlier service, and no flood has come since */
	__u64 told_bits_per_s;
	__u64 changes, saving, saved; /* how many there are, and the store is getting, and has */
	__u32 fitted;		      /* a bit for each vector whose signature is here */
	struct signature signatures[MAX_VECTORS];
	struct attack_record record;
};

enum attack_news {
	ATTACK_BEGAN,
	ATTACK_GREW,
	ATTACK_ENDED,
};

/* Starts as zeros, but for what the caller sets. */
struct attack_tracker {
	/* The caller sets these. */
	__u64 quiet_ms;
	__u64 notable_bits_per_s; /* an attack that grows to this is news again; or 0 */
	void (*tell)(void *context, enum attack_news news, const struct attack_record *record);
	void *context;

	__u64 last_id;
	struct tracked_attack attacks[MAX_TRACKED];
};

#define for_each_tracked(it, tracker)                           \
	for (struct tracked_attack * (it) = (tracker)->attacks; \
	     (it) < (tracker)->attacks + MAX_TRACKED; (it)++)

static inline bool tracked_is_live(const struct tracked_attack *attack)
{
	return attack->state == TRACKED_SUSPECTED || attack->state == TRACKED_OPEN;
}

/* For a first sighting, which must then be added. @wall_ns is its end, on the wall clock. */
struct tracked_attack *tracker_suspect(struct attack_tracker *tracker, enum attack_kind kind,
				       const struct sighting *first, __u64 wall_ns);

/* Takes up an attack that had not ended when an earlier service stopped. */
void tracker_resume(struct attack_tracker *tracker, const struct attack_record *record,
		    __u64 now_ns, __u64 wall_ns);

/* Returns whether that second counts as a part of the attack. */
bool tracked_add(struct tracked_attack *attack, const struct sighting *sighting);

/* @count, as a rate. */
__u64 sighting_per_s(const struct sighting *sighting, double count);

/* Tells of those that have begun, grown or ended. */
void tracker_review(struct attack_tracker *tracker, __u64 now_ns);
