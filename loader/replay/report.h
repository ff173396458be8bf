/* What a policy did to a feed. */
#pragma once

#include "kernel/counters.h"
#include "kernel/marks.h"
#include "replay/engine.h"
#include "replay/timeline.h"

#define REPORT_SOURCES 20

struct source_result {
	struct prefix source; /* an IPv4 address or an IPv6 /64 */
	__u64 passed;
	__u64 refused;
};

/* Of the packets that were queued. */
struct waits {
	__u64 delivered;
	__u64 overflowed;
	__u64 mean_ns;
	__u64 max_ns;
};

struct report {
	const struct policy *policy;
	struct totals totals;
	struct timeline timeline;
	struct waits waits;
	struct source_result *refused; /* the most refused first */
	size_t refused_count;
	struct marks penalised; /* each source once for each limit whose penalty it earned */
};

/* One policy's run in progress. Several can be given the same arrivals. */
struct trial;

int trial_start(const struct policy *policy, const struct lists *lists, struct trial **trial,
		struct error *err);
int trial_offer(struct trial *trial, const struct arrival *arrival, struct error *err);

/* Keeps up to @sources of the most refused. The report lives as long as the trial. */
int trial_finish(struct trial *trial, size_t sources, const struct report **report,
		 struct error *err);
void trial_free(struct trial *trial);
