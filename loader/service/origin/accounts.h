/* How much of the origin's time each client has lately asked for, in fixed memory. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define ACCOUNT_SETS 65536
#define ACCOUNT_WAYS 4
/* Usage falls to 1/e in this time. So a client that keeps one worker busy comes to this many s. */
#define USAGE_FADE_S 10.0

/* Of an address, a network, a pass or a crawler. A time is 0 for never. */
struct account {
	__u32 tag;
	float usage_s;	    /* as of used_s */
	float well_usage_s; /* when it was last served with no queue */
	double used_s;
	double regular_since_s; /* when it was first served by an origin that was well */
	double page_s;		/* when it was last admitted to a page */
};

struct accounts {
	struct account sets[ACCOUNT_SETS][ACCOUNT_WAYS];
};

/* @name is a keyed hash. Both bring the usage up to @now_s. This is NULL if there is none. */
struct account *accounts_find(struct accounts *accounts, __u64 name, double now_s);
/* With @spares_regulars, three in four of those keep their places whatever comes. */
struct account *accounts_open(struct accounts *accounts, __u64 name, bool spares_regulars,
			      double now_s);
