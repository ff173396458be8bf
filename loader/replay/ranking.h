/* The sources most refused, in fixed memory however many there are. */
#pragma once

#include "base/address.h"

#define RANKING_SET_BITS 15
#define RANKING_WAYS 8

struct source_result {
	struct prefix source; /* an IPv4 address or an IPv6 /64 */
	__u64 passed;
	__u64 refused;
};

/* Starts as zeros. */
struct ranking {
	struct ranked {
		__u64 high; /* of its address */
		__u64 passed;
		__u64 refused;
		__u64 weight : 62;
		__u64 ipv6 : 1;
		__u64 taken : 1;
	} entries[RANKING_WAYS << RANKING_SET_BITS];
	bool forgot; /* a source. If that came back, its counts are too low */
};

void ranking_count(struct ranking *ranking, const struct prefix *source, bool refused);

/* Gives up to @most of the sources that were refused, worst first. Nothing may be counted after. */
size_t ranking_finish(struct ranking *ranking, size_t most, struct source_result *results);
