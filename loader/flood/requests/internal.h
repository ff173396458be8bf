/*
 * The search of search.h, for requests. A trait is one pattern that a policy could have, such as a
 * path or a header's absence. Each field holds a bit for each of its traits that a request has, by
 * the gate's own matcher. So the limit that is printed fits just what the search has counted.
 */
#pragma once

#include "flood/requests/floods.h"
#include "flood/search.h"

/* Of two clauses that do the same work, the later one is dropped. */
enum request_field {
	REQ_PATH,
	REQ_QUERY,
	REQ_ODD_QUERY, /* it has a parameter that is not a usual one */
	REQ_HEADERS,
	REQ_AGENT,
	REQ_METHOD,
	REQ_HOST,
	REQ_NOT_QUERY,
	REQ_NOT_AGENT,
	REQ_NOT_PATH,
	REQ_TRAIT_FIELDS,
	REQ_SOURCE = REQ_TRAIT_FIELDS,
	REQ_FIELDS,
};

_Static_assert((int)REQ_FIELDS <= (int)PKT_FIELDS, "a signature has a clause for each");

static inline bool field_excludes(enum request_field field)
{
	return field == REQ_NOT_QUERY || field == REQ_NOT_AGENT || field == REQ_NOT_PATH;
}

/* A sample, as it is searched. */
struct request_row {
	__u64 fields[PKT_FIELDS];
	const struct request_sample *sample;
	bool is_usual;
	bool is_taken; /* a flood that has been found fits it */
	double per_s;
	double ms; /* its cost to an origin with no queue */
	struct request_text text;
	struct request_header headers[SAMPLE_HEADERS];
};

struct request_rows {
	struct request_row *items;
	size_t count;
};

#define for_each_row(it, rows)                                                                \
	for (struct request_row * (it) = (rows)->items; (it) < (rows)->items + (rows)->count; \
	     (it)++)

__u64 text_hash(struct slice text);

/* costs.c */

struct request_costs {
	bool is_timed;
	double slowdown; /* of the usual kinds of request, by the origin's queue */
};

/* Gives each row its cost. */
struct request_costs costs_estimate(struct request_rows *rows);

/* How many times more often the usual kinds of request come now, apart from the rows that are
 * taken. */
double kinds_growth(const struct request_rows *rows);

/* traits.c */

/* For each field, its traits as patterns, in the order of their bits. */
struct traits {
	struct pattern_list of[REQ_TRAIT_FIELDS];
};

/* Chooses the traits that are worth trying, and fills in the fields of the rows. */
void traits_find(struct request_rows *rows, struct traits *traits);

/* Where a match has the patterns of @field. */
struct pattern_list *field_patterns(struct request_match *match, enum request_field field);

/* limit.c */

/* Adds a limit that passes @per_s of what fits @signature, and describes that in words. */
void flood_limit_add(struct policy *policy, const struct traits *traits,
		     const struct signature *signature, double per_s, struct request_flood *flood);
/* A policy with a gate and no limits. Free it. */
struct policy *flood_policy_new(void);
