/* Who goes first, when the origin has no room for all. */
#pragma once

#include "service/origin/accounts.h"

enum standing {
	STANDING_SHARE,	   /* the operator has allowed it, or guaranteed it a rate */
	STANDING_REGULAR,  /* here before the strain, or a verified crawler */
	STANDING_MACHINE,  /* for a path whose clients have no browser, within their budget */
	STANDING_VISITOR,  /* goes on with a visit that was admitted */
	STANDING_NEWCOMER, /* has a pass, or belongs to a page that was admitted */
	STANDING_COSTLY,   /* the same, but asks for far more than is usual, or fits the flood */
	STANDING_STRANGER,
	STANDING_HEAVY, /* beyond its share, or fits the flood and has no pass */
	STANDINGS,
};

/* Within a standing, each step is twice the cost of the one before. */
#define STEPS_IN_STANDING 16
#define RANKS (STANDINGS * STEPS_IN_STANDING)

/* Each has a part of the budget to itself, so that a flood of one does not shut out the others. */
enum machine_use {
	MACHINE_NONE,
	MACHINE_ROBOTS, /* robots.txt and sitemaps */
	MACHINE_WELL_KNOWN,
	MACHINE_FEED,
	MACHINE_GIT,
	MACHINE_EXEMPT,	 /* the policy's gate.challenge.exempt */
	MACHINE_FOREIGN, /* from another site's page, with no cookies */
	MACHINE_USES,
};

/* Who asks. The names are keyed hashes, and those that it lacks are 0. */
struct claim {
	__u64 address, network, pass, crawler;
	enum machine_use machine;
	bool has_share;
	bool opens_page, follows_page;
	bool fits_flood;
};

/* Starts as zeros. */
struct standings {
	struct accounts accounts;
	double machine_usage_s[MACHINE_USES], machine_used_s;
};

/* What a claim is weighed against. */
struct circumstances {
	double now_s;
	double workers, usual_s;
	double onset_s; /* when requests began to wait, or 0 if none do */
	bool is_well;
	bool is_queueing;
};

struct rank {
	enum standing standing;
	int order;	 /* below RANKS; the lower goes first */
	bool is_patient; /* to refuse it would break what was admitted, or turn away a regular */
	bool is_costly;
};

struct rank standing_rank(struct standings *standings, const struct claim *claim, double cost_s,
			  const struct circumstances *at);
/* Asking is what counts, or a pass that a botnet shares would be within its share half the time. */
void standing_note_asked(struct standings *standings, const struct claim *claim,
			 enum standing standing, double cost_s, const struct circumstances *at);
void standing_note_admitted(struct standings *standings, const struct claim *claim, double cost_s,
			    const struct circumstances *at);
/* For a request that costs the origin nothing. */
void standing_note_static(struct standings *standings, const struct claim *claim,
			  const struct circumstances *at);
