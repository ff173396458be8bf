/* What a policy did to a feed. */
#pragma once

#include "kernel/state/counters.h"
#include "replay/engine.h"
#include "replay/offenders.h"
#include "replay/ranking.h"
#include "replay/timeline.h"

#define REPORT_SOURCES 20

/* Of the packets that were queued. */
struct waits {
	__u64 delivered;
	__u64 overflowed; /* displaced by a later one */
	__u64 mean_ns;	  /* these two are of the delivered */
	__u64 max_ns;
};

struct report {
	const struct policy *policy;
	struct totals totals;
	struct timeline timeline;
	struct waits waits;
	__u64 sent; /* packets of the other direction, which only show what is established */
	/* The most refused first. A queued packet counts as what became of it. */
	struct source_result *refused;
	size_t refused_count;
	bool refused_exact;
	struct offenders offenders;
};

/* One policy's run in progress. Several can be given the same arrivals. */
struct trial;

/* @policy must outlive it. Free *@trial whatever it returns. */
int trial_start(const struct policy *policy, const struct lists *lists, struct trial **trial,
		struct error *err);
/* Returns 1 if the arrival is refused there and then, else 0, or a negative errno. */
int trial_offer(struct trial *trial, const struct arrival *arrival, struct error *err);

/* Makes its timeline reach a time at which nothing may arrive. */
void trial_cover(struct trial *trial, __u64 at_ns);

/* Keeps up to @sources of the most refused. The report lives as long as the trial. */
int trial_finish(struct trial *trial, size_t sources, const struct report **result,
		 struct error *err);
void trial_free(struct trial *trial);
