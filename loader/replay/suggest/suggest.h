/* From each source's figures to a policy that refuses none of a chosen share of its sources. */
#pragma once

#include "replay/report.h"

#define RUNGS 21
/* A rate suits a source whose burst is at most this many seconds' worth. */
#define BURST_SECONDS 10

/* What one source asks of a token bucket, at each of a ladder of round rates. */
struct demand {
	__u64 total;
	__u64 last_ns;
	__u32 this_second, busiest_second; /* seconds of the clock */
	struct ladder *ladder;		   /* from the second arrival: forged sources have none */
};

/* From the slowest up. */
struct rate rung_rate(int rung);
double rung_per_s(int rung);

/* Free demand->ladder in the end. */
void demand_add(struct demand *demand, __u64 at_ns);

/* The smallest burst that refuses nothing at that rate. */
__u64 demand_burst(const struct demand *demand, int rung);

/* A rate per second that suits it, not always a round one. It puts sources in order. */
double demand_per_s(const struct demand *demand);

#define SOURCE_STATS_MAX_SOURCES 1000000
/* Without given ports, this many packets wait until the service ports have been chosen. */
#define SOURCE_STATS_LOOKAHEAD 1000000

enum measure {
	MEASURE_ARRIVALS, /* a capture's packets, or a log's requests */
	MEASURE_CONNECTIONS,
	MEASURES,
};

struct client {
	struct prefix address; /* first, as the key of the tree */
	struct demand demands[MEASURES];
	double weight; /* these two are suggest_policy()'s */
	bool outlier;
};

/* Every source in a feed and its demands, from one reading. */
struct source_stats {
	struct client **clients;
	size_t count;
	struct ports ports;
	bool ports_known;
	bool of_requests;
	bool coarse;	   /* its times are whole seconds */
	__u64 packets;	   /* read */
	__u64 counted;	   /* to the ports */
	__u64 unavoidable; /* refused whatever the rates: unparsed, or in a flood of fragments */
	__u64 first_ns, last_ns;

	struct simulator sim;
	void *tree;
	struct visit *waiting;
	size_t waiting_count;
};

/* @ports is as the flag gives it, or NULL to find them. Close @stats whatever it returns. */
int source_stats_open(struct source_stats *stats, const char *ports, bool of_requests,
		      struct error *err);
void source_stats_close(struct source_stats *stats);

int source_stats_add(struct source_stats *stats, const struct arrival *arrival, struct error *err);

/* Fails unless there was a source to count. */
int source_stats_finish(struct source_stats *stats, struct error *err);

/* What a limit on that measure counts. */
enum count source_stats_count(const struct source_stats *stats, enum measure measure);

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
