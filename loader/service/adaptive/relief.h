/* Limits that stand on measured harm, and last only while they lessen it. */
#pragma once

#include "flood/attacks.h"
#include "kernel/host/gauges.h"
#include "service/daemon.h"

#define MAX_RELIEFS 4

/* One harm that is being measured: at a UDP port's sockets, or to the whole host. */
struct relief {
	bool is_open;
	enum harm harm;
	__u16 port;
	double level, first_level; /* of the harm: now, and before the limit */
	double read_per_s;	   /* by the service: the most since the harm began, or now */
	double target_per_s;
	int steps;	  /* in a row, in which the harm was there */
	int index;	  /* of its live limit, or -1 */
	__u64 since_ns;	  /* of that limit */
	__u64 resting_ns; /* until when it sets no limit, after one that did not help */
};

struct reliefs {
	struct gauges readings[2];
	int newest;
	struct relief items[MAX_RELIEFS];
};

/*
 * Once a step: measures harm, and adjusts or withdraws the limits that are in force. @traffic is
 * that step's, whole. Adds their limits to *busy. Returns whether some harm has no limit yet.
 */
bool reliefs_review(struct reliefs *reliefs, struct daemon *daemon, const struct traffic *traffic,
		    __u32 *busy);

/* Sets a limit for each such harm, if one would help. @finding is of the same step. */
void reliefs_begin(struct reliefs *reliefs, struct daemon *daemon, const struct traffic *traffic,
		   const struct finding *finding, __u32 *busy);
