/* From each source's figures to a policy that refuses none of a chosen share of its sources. */
#pragma once

#include "replay/suggest/source_stats.h"

#define WHOLE_PPM 1000000
#define PERCENTILES 5

/* What one source did, or a percentile of each figure over all of them. */
enum figure {
	FIGURE_TOTAL,
	FIGURE_BUSIEST_SECOND,
	FIGURE_BURST, /* that it needs at the suggested rate */
	FIGURES,
};

/* One limit. */
struct advice {
	enum measure measure;
	int rung;
	__u64 burst;
	__u64 percentiles[FIGURES][PERCENTILES];
};

struct suggestion {
	struct advice advice[MEASURES];
	int advice_count;
	size_t promised;       /* the sources that the share comes to */
	size_t outliers;       /* those that the policy refuses, which may be fewer than the rest */
	struct policy *policy; /* free it */
};

/* Also puts the clients in order: the outliers, then the rest, heaviest first. */
struct suggestion suggest_policy(struct source_stats *stats, __u32 spare_ppm);

__u64 suggest_figure(const struct advice *advice, const struct client *client, enum figure figure);
