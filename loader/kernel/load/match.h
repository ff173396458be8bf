/* A match as the program reads it, for a limit of the policy or a live one. */
#pragma once

#include "maps/config.h"
#include "policy/policy.h"

/* The arrays that its ranges and prefixes are added to. They must have room. */
struct match_store {
	struct port_range *ranges;
	struct prefix_config *prefixes;
	__u16 ranges_used;
	__u16 prefixes_used;
};

struct range_run ranges_compile(struct match_store *store, const struct ports *ports);

/* @out starts as zeros. */
void match_compile(struct match_store *store, const struct match *match, struct match_config *out);
