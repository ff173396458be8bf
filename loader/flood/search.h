/*
 * Fitting a signature to samples. Each has a score: its rate if it is under suspicion, or less
 * than nothing if it is known to be honest. Fitting takes each field in turn, and gives it the
 * narrowest clause that loses next to nothing of the best score, the other clauses being kept.
 */
#pragma once

#include "maps/flood/samples.h"

/* One of the three rates is not 0. */
struct point {
	union {
		const struct pkt_sample *sample;
		const __u64 *fields; /* as many as a signature has clauses */
	};
	double suspect;
	double usual; /* a stray of the baseline */
	double flow;
	__u32 misses;  /* a bit for each clause that it does not fit */
	__u32 samples; /* in a sum: how many suspects it has */
};

struct search {
	struct point *points;
	size_t count;
	bool blind; /* with no baseline, a flood is taken to be what most of the packets share */
	struct signature signature;
};

/* These two are for packets. See fit.h for other samples. */

/* Starts afresh, from the values that the largest part of the excess has. */
void search_seed(struct search *search);

/* An honest packet outweighs @caution suspects. At 1 only the excess counts, and flows do not. */
void search_fit(struct search *search, double caution);

void search_set(struct search *search, const struct signature *signature);

/* The sums over the points that fit. */
struct point search_sum(const struct search *search);
