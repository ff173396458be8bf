/*
 * The requests that have been admitted and not yet answered.
 *
 * Not all that are open keep the origin busy: a long poll, a slow upload, an answer that is never
 * reported. One that is overdue while a later request was answered promptly is in no queue, and
 * is parked: it no longer counts.
 */
#pragma once

#include <sys/queue.h>

#include "service/origin/capacity.h"
#include "service/origin/origin.h"

#define MAX_ENTRIES 32768

struct origin_memory {
	bool has_secret, was_strained;
	struct origin_condition condition;
	struct capacity capacity;
	struct kinds kinds;
	struct standings standings;
};

enum entry_state {
	ENTRY_FREE,
	ENTRY_WAITING,
	ENTRY_EXPIRED, /* has waited as long as it may */
	/* In flight: */
	ENTRY_STEADY, /* of a kind whose cost is known, so that its delay is the origin's */
	ENTRY_UNSURE,
	ENTRY_CHEAP,
	ENTRY_PARKED,
	ENTRY_STATES,
};

struct entry {
	TAILQ_ENTRY(entry) link;
	__u64 ticket;
	enum entry_state state;
	struct kind_names names;
	struct estimate estimate;
	struct claim claim;
	struct rank rank;
	bool has_body, is_logged;
	bool is_forced;	   /* it was admitted beyond the window, as it could not wait */
	bool is_abandoned; /* its client has left, but the origin will not know until it answers */
	bool was_calm;	   /* nobody lacked room when it was admitted */
	int load;	   /* in flight with it then, itself included */
	double ahead_s;	   /* the work of those */
	double began_s;	   /* to wait, and then to fly */
	double max_wait_s;
	void *owner;
};

TAILQ_HEAD(entry_list, entry);

struct flights {
	struct origin_memory *memory;
	struct entry_list lists[ENTRY_STATES]; /* of the free and the flying, the oldest first */
	struct flight_load loads[ENTRY_STATES];
	double forced_work_s;
	double prompt_s;     /* when the latest was admitted that got a prompt answer */
	double unhindered_s; /* the same, of answers that nothing had slowed */
	bool last_was_prompt, log_is_timely;
	int cheap_answers, last_cheap_answers; /* in this tick, and the one before */
	int slow_cheap;			       /* taken for cheap, and not answered at once */
	double cheap_opens_s;
	__u32 errors;
	__u64 serial;
	int used;
	struct entry entries[MAX_ENTRIES];
};

static inline double entry_cost_s(const struct entry *entry)
{
	return (double)entry->estimate.cost_s * entry->estimate.reach;
}

bool entry_is_steady(const struct entry *entry);

void flights_init(struct flights *flights, struct origin_memory *memory);
/* It is zeroed but for its ticket, and in no list. The oldest flight may be forgotten for it. */
struct entry *flights_take_entry(struct flights *flights);
/* For one that is in no list. */
void flights_free_entry(struct flights *flights, struct entry *entry);
struct entry *flights_find(struct flights *flights, __u64 ticket);

bool flights_is_cheap(const struct flights *flights, const struct entry *entry);
bool flights_have_cheap_room(const struct flights *flights, double now_s);
/* What @entry has to share the origin with. */
struct flight_load flights_load(const struct flights *flights, const struct entry *entry);

void flights_start(struct flights *flights, struct entry *entry, bool is_cheap, double now_s);
void flights_end(struct flights *flights, struct entry *entry, struct origin_answer answer,
		 double now_s);
/* Parks those that are due. Returns whether some are overdue with nothing to excuse them. */
bool flights_tick(struct flights *flights, double now_s);
