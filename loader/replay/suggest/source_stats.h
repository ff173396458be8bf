/* Every source in a feed and its demands, from one reading. */
#pragma once

#include "replay/engine.h"
#include "replay/suggest/demand.h"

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

struct source_stats {
	struct client **clients;
	size_t count;
	struct ports ports;
	bool ports_known;
	bool of_requests;
	__u64 packets;	   /* read */
	__u64 counted;	   /* to the ports */
	__u64 unavoidable; /* refused whatever the rates: unparsed, or in a flood of fragments */
	__u64 first_ns, last_ns;

	struct engine engine;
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
