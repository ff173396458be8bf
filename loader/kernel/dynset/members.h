/* Which addresses some groups hold, by their lists, their tries or as live members. */
#pragma once

#include "kernel/state/static_lists.h"
#include "policy/lists/ranges.h"

struct members {
	const struct generation *gen;
	__u64 groups;
	struct ranges live[MAX_GROUPS];
};

/* @groups has a bit for each. Free @members whatever it returns. */
int members_read(const struct generation *gen, __u64 groups, struct members *members,
		 struct error *err);
void members_free(struct members *members);

/* Those of the groups that hold all of @range, and any of it. */
int members_coverage(const struct members *members, const struct range *range,
		     struct coverage *coverage, struct error *err);

/* The groups that hold one address. Behind NAT64, those of its IPv4 address hold it too. */
int members_groups_of(const struct members *members, const struct prefix *wire, __u64 *groups,
		      struct error *err);

/* The name of the first of @groups, which must not be 0. */
const char *first_group(const struct policy *policy, __u64 groups);
