/* What the access log said of some requests. */
#pragma once

#include <linux/types.h>

struct log_stats {
	__u64 requests;
	__u64 errors; /* 5xx */
	__u64 slow;
};

static inline void log_stats_add(struct log_stats *sum, struct log_stats more)
{
	sum->requests += more.requests;
	sum->errors += more.errors;
	sum->slow += more.slow;
}
