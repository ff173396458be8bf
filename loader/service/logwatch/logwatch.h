#pragma once

#include "service/daemon.h"

/* Sixteen to each doubling, up to a minute. */
#define LATENCY_BINS 208

static inline int latency_bin(__u32 ms)
{
	int shift = ms < 32 ? 0 : 27 - __builtin_clz(ms);

	return at_most(16 * shift + (ms >> shift), LATENCY_BINS - 1);
}

/* What the log has said of the origin since the watcher started. It lags by a tenth of a second. */
struct origin_log {
	__u64 requests;
	__u64 errors; /* 5xx */
	__u64 latencies[LATENCY_BINS];
};

/* NULL if the watcher is not running. */
const struct origin_log *watch_origin(const struct daemon *daemon);
