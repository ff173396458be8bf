/* Every source in a feed and its demands, from one reading. */
#pragma once

#include "replay/engine.h"
#include "replay/suggest/demand.h"

#define CENSUS_MAX_SOURCES 1000000
/* Without given ports, this many packets wait until the service ports have been chosen. */
#define CENSUS_LOOKAHEAD 1000000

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

struct census {
	struct client **senders;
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

/* @ports is as the flag gives it, or NULL to find them. Close @census whatever it returns. */
int census_open(struct census *census, const char *ports, bool of_requests, struct error *err);
void census_close(struct census *census);

int census_add(struct census *census, const struct arrival *arrival, struct error *err);

/* Fails unless there was a source to count. */
int census_finish(struct census *census, struct error *err);

/* What a limit on that measure counts. */
enum count census_count(const struct census *census, enum measure measure);
