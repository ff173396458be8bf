/* Giving one field of a search its clause. Packets and requests each call these for their fields.
 */
#pragma once

#include "flood/search.h"

#define BIT(field) (1U << (field))
/* A clause that was fitted early is fitted again, once the others are there. */
#define FIT_PASSES 2
/* With this, hardly anything that is usual is worth fitting. */
#define MOST_CAUTION 4096

/* The points that have one value. */
struct value_bin {
	__u64 value;
	double score;
	int suspects;
};

/* What is being fitted: some fields, over the points that fit all the other clauses. */
struct fit {
	struct search *search;
	double caution;
	__u32 fields;
	double score, suspect, slack;
	struct value_bin *bins; /* in order of value */
	size_t count;
};

#define for_each_member(it, fit)                                          \
	for (const struct point *(it) = (fit)->search->points;            \
	     (it) < (fit)->search->points + (fit)->search->count; (it)++) \
		if (!((it)->misses & ~(fit)->fields))

static inline double score_of(const struct fit *fit, const struct point *point)
{
	return point->suspect - fit->caution * (point->usual + (fit->caution > 1) * point->flow);
}

/* Free its bins. */
struct fit fit_new(struct search *search, double caution);
/* Bins the first of @fields, but for the points that lack it. */
void fit_begin(struct fit *fit, __u32 fields);
struct value_bin best_bin(const struct fit *fit);

struct clause clause_of(__u64 mask, __u64 first, __u64 last);
void clause_set(struct search *search, int field, struct clause clause);

/* @width is that of the field's usual values, or 0 if a range of them would mean nothing. */
void fit_numbers(struct fit *fit, int field, __u64 width);
void fit_addresses(struct fit *fit, int field);
/* For a field that is a set of bits: it must have any, or all, of those in the clause's mask. */
void fit_any_bit(struct fit *fit, int field);
void fit_all_bits(struct fit *fit, int field);
