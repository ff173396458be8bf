/* Questions about the groups that have `dns`. */
#pragma once

#include "policy/policy.h"

/* A bit for each group that has `dns`. */
__u64 policy_dns_groups(const struct policy *policy);
/* A bit for each of those that has a domain in which the host @name lies. */
__u64 policy_groups_of_name(const struct policy *policy, const char *name);

/*
 * Members outlast a policy, so each says by which domains it was verified. That stands where a
 * penalty has the name of its limit.
 */
void group_dns_origin(const struct group *group, char origin[NAME_SIZE]);
bool origin_is_dns(const char *origin);

/* The group that a live member is in. NULL if it is gone, or has other domains than @origin says.
 */
const struct group *policy_group_of_member(const struct policy *policy, const char *group,
					   const char *origin);
