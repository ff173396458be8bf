/* Made-up arrivals, shaped to try a limit. */
#pragma once

#include "policy/policy.h"
#include "replay/input/feed.h"

#define MAX_PATTERN_PACKETS 100000000
#define MAX_PATTERN_SOURCES 10000000

struct pattern {
	const struct shape *shape;
	double peak_per_ns; /* packets, of all sources together */
	__u64 period_ns;    /* of the limit */
	__u64 start_ns;	    /* the edge of a window */
	__u64 duration_ns;
	__u64 sources;
	__u64 packets;
	__u32 frame_bytes; /* 0 for the least */
	__u16 port;
	bool udp;
};

/* KIND[,rate=R][,duration=T][,sources=N]. The rest follows from @limit, so that it is matched. */
int pattern_parse(const char *text, const struct limit *limit, struct pattern *pattern,
		  struct error *err);

struct feed *pattern_feed(const struct pattern *pattern);
