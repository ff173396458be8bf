/* The section `watch`. */
#pragma once

#include <limits.h>

#include "base/ports.h"
#include "policy/sections/overload.h"

#define MAX_RULES 16
#define MAX_RULE_BURST 1000000
#define MAX_RULE_PER_S 1000000
#define PATTERNS_BYTES 2048
#define COOKIE_NAME_SIZE 65
#define MIN_STATUS 100
#define MAX_STATUS 599

/* Strings end to end, each with its NUL, and then an empty one. */
struct pattern_list {
	char text[PATTERNS_BYTES];
};

#define for_each_pattern(pattern, patterns) \
	for (const char *(pattern) = (patterns)->text; *(pattern); (pattern) += strlen(pattern) + 1)

/* A line must meet each condition that is given, by any of its values. */
struct line_match {
	struct pattern_list paths;
	struct pattern_list agents; /* in lower case */
	char missing_cookie[COOKIE_NAME_SIZE];
	bool by_status;
	bool statuses[MAX_STATUS + 1];
};

struct rule {
	char name[NAME_SIZE];
	struct line_match match;
	struct rate rate;
	__u32 burst;
	char join[NAME_SIZE]; /* a group; empty to ban */
	__u64 for_ms;
	struct ports ports; /* what a ban covers */
	bool observe;
};

struct watch_section {
	char log[PATH_MAX]; /* absolute; empty for none */
	struct rule rules[MAX_RULES];
	int rule_count;
	struct overload_section overload;
};

/* The time in which a rule earns a source one request, or 0 if it allows none. */
__u64 rule_interval_ns(const struct rule *rule);
