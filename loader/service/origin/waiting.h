/* The requests that wait at the gate for room at the origin, by rank. */
#pragma once

#include "service/origin/flights.h"

struct waiting {
	struct entry_list ranks[RANKS]; /* the oldest first */
	struct entry_list expired;	/* these are in none of the sums */
	int count;
	double work_s[STANDINGS];
	double unsure_work_s; /* of those, what may be long polls or slow uploads */
};

void waiting_init(struct waiting *waiting);
void waiting_add(struct waiting *waiting, struct entry *entry, double now_s);
/* It may have expired. */
void waiting_remove(struct waiting *waiting, struct entry *entry);
void waiting_expire(struct waiting *waiting, struct entry *entry);
/* Expires those of the last ranks, until at most @most wait. */
void waiting_trim(struct waiting *waiting, int most);
/* Of the standings down to @last. */
double waiting_work_s(const struct waiting *waiting, enum standing last);
