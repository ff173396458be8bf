/* What the two halves of the watcher say to each other. */
#pragma once

#include "service/logwatch/logwatch.h"

#define MAX_OFFENDERS 1024
#define REPORTED_PATHS 10

enum watch_kind {
	WATCH_FILE,	 /* to the worker, with a descriptor */
	WATCH_COUNTS,	 /* to the daemon */
	WATCH_OFFENDERS, /* to the daemon, which sends back those that it did not spare */
	WATCH_PATHS,	 /* to the daemon */
};

/* A source that has overrun a rule. It has no room for a wider prefix, or for a duration. */
struct offender {
	__u64 source; /* the high half of its address */
	__u16 ipv6;
	__u16 is_crowd; /* most of the log is its, from many user agents */
	__u32 rule;
};

struct watch_counts {
	__u64 lines;
	__u64 unreadable;
	__u64 cookieless; /* lines with no field for cookies */
	struct origin_log origin;
};

struct watch_message {
	__u32 kind;
	__u32 count; /* of offenders or paths */
	union {
		__u64 offset;		    /* at which to start in the file */
		struct watch_counts counts; /* since the last such message */
		struct offender offenders[MAX_OFFENDERS];
		struct hits paths[REPORTED_PATHS];
	};
};

int watch_work(const struct policy *policy, struct event_base *loop, struct error *err);
