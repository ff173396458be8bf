/*
 * What each kind of request costs the origin when it does not have to queue, in fixed memory.
 *
 * A request has a kind at each of four levels. Its cost is taken from the finest ones that have
 * been answered, so a URL that was never seen costs what its like have cost.
 */
#pragma once

#include <linux/types.h>
#include <sodium.h>
#include <stdbool.h>

#include "accesslog/access_text.h"

#define KIND_SETS 32768
#define KIND_WAYS 4

/* Each with the method and the host. The examples are for /wiki/2024/a.php?do=diff&id=p1. */
enum kind_level {
	KIND_FORM,    /* three segments, .php, two parameters */
	KIND_SECTION, /* /wiki/, .php, do, id */
	KIND_SHAPE,   /* /wiki/#/a.php, do=diff, id */
	KIND_EXACT,
	KIND_LEVELS,
};

struct kind_names {
	__u64 at[KIND_LEVELS];
};

struct kind {
	__u32 tag;
	__u8 answers;  /* this and the next two stop at a bound */
	__u8 unqueued; /* those of them that are in cost_s */
	__u8 queued;   /* until there is one, cost_s is the mean of these */
	float cost_s;  /* of one that reaches the origin */
	float reach;   /* the share that does; the web server answers the others itself */
	float lingers; /* the share that stays open while later requests are answered */
	double used_s, raised_s;
	double prompt_s; /* when the latest was admitted that got a prompt answer */
};

struct kinds {
	unsigned char secret[crypto_shorthash_KEYBYTES];
	struct kind sets[KIND_SETS][KIND_WAYS];
};

struct estimate {
	float cost_s, reach;
	bool is_known;	  /* more than its form has been answered */
	bool is_measured; /* and with no queue */
	bool is_settled;  /* so often that its cost now changes only slowly */
	bool lingers;	  /* as a long poll does */
};

/* How far an answer's time can be taken for the request's cost. */
enum queueing {
	QUEUED_NOT,
	QUEUED_UNLIKELY, /* the origin was keeping up */
	QUEUED_MAYBE,	 /* the time given is a guess at the cost */
};

struct kind_sample {
	bool reached, lingered;
	double latency_s;
	enum queueing queueing;
};

struct request_line {
	struct slice method, host, uri;
};

/* The exact name is enough for kinds_is_static(), and is the cheaper to work out. */
void kinds_name_exactly(const struct kinds *kinds, const struct request_line *line,
			struct kind_names *names);
void kinds_name_coarsely(const struct kinds *kinds, const struct request_line *line,
			 struct kind_names *names);

/* Whether the web server answers this very request itself, from a file or its cache. */
bool kinds_is_static(const struct kinds *kinds, const struct kind_names *names);
/* A request like none so far costs @usual_s. */
struct estimate kinds_estimate(const struct kinds *kinds, const struct kind_names *names,
			       double usual_s);
void kinds_learn(struct kinds *kinds, const struct kind_names *names, struct kind_sample sample,
		 double now_s);

void kinds_note_prompt(struct kinds *kinds, const struct kind_names *names, double admitted_s);
/* Whether a request of its section was admitted later, and answered promptly. */
bool kinds_overtaken(const struct kinds *kinds, const struct kind_names *names, double admitted_s);
