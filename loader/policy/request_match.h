/* Conditions on the text of an HTTP request, for limits at the gate and for watch rules. */
#pragma once

#include "accesslog/access_log.h"
#include "policy/agent_list.h"

#define PATTERNS_BYTES 2048
/* Of a header or a cookie. */
#define FIELD_NAME_SIZE 65

/* Strings end to end, each with its NUL, and then an empty one. */
struct pattern_list {
	char text[PATTERNS_BYTES];
};

#define for_each_pattern(pattern, patterns) \
	for (const char *(pattern) = (patterns)->text; *(pattern); (pattern) += strlen(pattern) + 1)

/* A request must meet each condition that is given, by any of its values. */
struct request_match {
	struct pattern_list paths;
	struct pattern_list hosts, methods, agents; /* in lower case */
	struct pattern_list queries;		    /* NAME or NAME=VALUE, in lower case */
	/* NAME:PATTERN, with the pattern in lower case. Those of one name are neighbours. */
	struct pattern_list headers;
	char missing_cookie[FIELD_NAME_SIZE];
	bool queries_are_usual; /* it must have a parameter that fits none of them */
	/* The policy owns these two. */
	struct agent_list *agent_list; /* or NULL */
	struct exclusion *exclusions;
};

/* One of the matches under `not`. It has none of its own. */
struct exclusion {
	struct request_match match;
	struct exclusion *next;
};

/* False also if it takes a header that the request's log does not show. */
bool request_fits(const struct request_match *match, const struct request_text *request);
/* The name of such a header, or nothing. */
struct slice request_match_unknown_header(const struct request_match *match,
					  const struct headers *headers);
/* A bit for each enum log_field that it reads. */
__u32 request_match_needs(const struct request_match *match);
/* False if there is no room. */
bool patterns_add(struct pattern_list *list, const char *pattern);
/* At the gate, paths are matched in lower case. */
void request_match_fold_paths(struct request_match *match);
/* One parameter of a query, decoded and in lower case. */
struct parameter {
	struct slice name, value;
};

/* @raw is from slice_next(). @out has room for as many bytes. */
struct parameter parameter_read(struct slice raw, char *out);

/* False for an empty list. */
bool paths_hold(const struct pattern_list *paths, struct slice path);
