/* A site, its visitors and a flood, in steps of a millisecond, with the real controller between. */
#pragma once

#include "service/origin/origin.h"

enum actor {
	OLD_VISITOR,
	NEW_VISITOR,
	MACHINE,
	CRAWLER,
	BACKGROUND, /* long polls, exports and slow uploads */
	BOT,
	ACTORS,
};

enum flood {
	NO_FLOOD,
	SWARM, /* each address asks once, and runs no script */
	RANDOM_QUERIES,
	RANDOM_PATHS,
	COSTLY_URL,
	HIT_AND_RUN,  /* for the costly URL, and hangs up */
	FALSE_IMAGES, /* look like static files, and reach the application */
	FALSE_FEEDS,
	ONE_ADDRESS,
	SOLVERS_COSTLY,
	SHARED_PASSES,
	SOLVERS_ORDINARY,
	FLOODS,
};

/* These last as long as a flood would. */
enum happening {
	NOTHING,
	CROWD,	/* ten times the visitors */
	DEPLOY, /* every request costs twice as much, for good */
	EXPORTS,
	LONG_POLLS,
	SLOW_UPLOADS,
	GALLERY, /* one page with 100 images that the application makes */
	DATABASE_HANGS,
	DATABASE_FAILS,
	DATABASE_SLOW, /* each answer comes 3 s later, and keeps no worker */
	RELOAD,	       /* of the gate, 10 s into the flood */
	HAPPENINGS,
};

struct scenario {
	double page_s;
	double costly; /* in pages */
	double spread; /* the deviation of a cost's logarithm */
	double honest; /* visitors' part of its capacity */
	double times_capacity;
	double warm_s, lasts_s;
	double max_wait_s; /* with 0, answers are read from a log */
	int workers;
	enum flood flood;
	enum happening happening;
	unsigned int seed;
	bool shares_cores; /* it works on all requests at once, and each more slowly */
};

struct outcome {
	/* From 5 s into the flood; with no flood, all along. Served means within 3 s. */
	int asked[ACTORS], served[ACTORS];
	int challenged, refused; /* honest requests, at any time */
	int refused_while_idle;	 /* of old visitors and pass holders, at under 80% busy */
	double busy;
	double strained_after_s, failing_after_s; /* from its beginning, or -1 */
	double released_after_s;		  /* from its end */
	double capacity_per_s;
};

struct outcome simulate(const struct scenario *scenario);
