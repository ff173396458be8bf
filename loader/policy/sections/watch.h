/* The section `watch`. */
#pragma once

#include <limits.h>

#include "base/ports.h"
#include "policy/request_match.h"
#include "policy/sections/overload.h"

#define MAX_RULES 16
#define MAX_RULE_BURST 1000000
#define MAX_RULE_PER_S 1000000
#define MIN_STATUS 100
#define MAX_STATUS 599

struct line_match {
	struct request_match request;
	__u64 groups, except; /* a bit for each of policy.groups */
	bool by_status;
	bool statuses[MAX_STATUS + 1];
};

extern const struct ports web_ports;

struct rule {
	char name[NAME_SIZE];
	struct line_match match;
	struct rate rate;
	__u32 burst;
	char join[NAME_SIZE]; /* a group; empty to ban */
	__u64 for_ms;
	struct ports ports; /* what a ban covers */
	bool close;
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
