/* What a policy did to a feed. */
#pragma once

#include <jansson.h>

#include "kernel/load/simulator.h"
#include "kernel/state/counters.h"
#include "replay/input/input.h"

/* What became of one arrival. */
struct fate {
	struct pkt_event seen;
	const struct queue_meta *meta; /* for REASON_queued; good until the next call */
};

/* Runs the shipped program on it, on the feed's own clock. */
int arrival_run(const struct simulator *sim, const struct arrival *arrival, struct fate *fate,
		struct error *err);

#define TIMELINE_BINS 360

struct bin {
	__u64 offered;
	__u64 passed; /* when they reached the host: a queued packet counts at its release */
};

/* Packets over time, in a fixed number of bins that widen as the input goes on. */
struct timeline {
	__u64 start_ns; /* since the epoch; a multiple of bin_ns */
	__u64 bin_ns;	/* 0 before the first packet */
	int count;
	struct bin bins[TIMELINE_BINS];
};

/* The bin of a time that is not before the first one given. Good until the next call. */
struct bin *timeline_at(struct timeline *timeline, __u64 at_ns);

/* The most that were offered, and that passed, in any run of @bins bins. */
struct bin timeline_peak(const struct timeline *timeline, __u64 bins);

json_t *timeline_json(const struct timeline *timeline);

#define RANKING_SET_BITS 15
#define RANKING_WAYS 8

struct source_result {
	struct prefix source; /* an IPv4 address or an IPv6 /64 */
	__u64 passed;
	__u64 refused;
};

/* The sources most refused, in fixed memory however many there are. Starts as zeros. */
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

#define MAX_PENALISED MAX_EARNED_ENTRIES

struct penalised_source {
	struct prefix prefix;
	int limit; /* or MAX_LIMITS and the index of a rule */
	__u64 first_ns;
	__u64 times;
};

/* The sources that earn a penalty, noted as they do: its entry may be gone by the end. */
struct offenders {
	struct penalised_source *items; /* once for each limit, in order of first penalty */
	size_t count;
	bool overflowed; /* there were more than MAX_PENALISED */

	void *tree;
	__u64 penalties[MAX_LIMITS];
};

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

/* One limit under each algorithm. */
#define ALGORITHM_COUNT (ALGORITHM_SLIDING_WINDOW + 1)

/*
 * @policy with only its first limit, under @algorithm and without tiers, shares or penalty.
 * @variant borrows the groups of @policy, so it is not for policy_free().
 */
int compare_variant(const struct policy *policy, enum algorithm algorithm, struct policy *variant,
		    struct error *err);

/* What its algorithm takes beside the rate: "burst 100", "queue 100", "10 slices". */
struct quantity compare_setting(const struct limit *limit);
