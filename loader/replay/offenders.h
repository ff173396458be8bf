/* The sources that earn a penalty, noted as they do: its entry may be gone by the end. */
#pragma once

#include "replay/engine.h"

#define MAX_OFFENDERS MAX_EARNED_ENTRIES

struct penalised_source {
	struct prefix prefix;
	int limit;
	__u64 first_ns;
	__u64 times;
};

/* Starts as zeros. */
struct offenders {
	struct penalised_source
		*items; /* each source once for each limit, in order of first penalty */
	size_t count;
	bool overflowed; /* there were more than MAX_OFFENDERS */

	void *tree;
	__u64 penalties[MAX_LIMITS];
};

/* Follows each packet that a limit has refused. */
int offenders_check(struct offenders *offenders, const struct engine *engine,
		    const struct pkt_event *seen, struct error *err);
void offenders_free(struct offenders *offenders);
