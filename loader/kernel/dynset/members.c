#include "kernel/dynset/members.h"

#include "base/util.h"
#include "kernel/dynset/dynset.h"
#include "kernel/state/group_tries.h"

static bool is_member(const struct dynset_entry *entry, const void *unused)
{
	return entry->group[0];
}

int members_read(const struct generation *gen, __u64 groups, struct members *members,
		 struct error *err)
{
	struct dynset_entries entries = {};
	int ret = groups ? dynset_list(gen, is_member, NULL, &entries, err) : 0;

	*members = (struct members){ .gen = gen, .groups = groups };
	for (size_t i = 0; i < entries.count; i++) {
		struct range range = prefix_range(&entries.items[i].prefix);
		int group = policy_find_group(gen->policy, entries.items[i].group, err);

		if (group >= 0 && groups >> group & 1)
			ranges_add(&members->live[group], &range);
	}
	for (int i = 0; i < MAX_GROUPS; i++)
		ranges_merge(&members->live[i]);
	free(entries.items);
	return ret;
}

void members_free(struct members *members)
{
	for (int i = 0; i < MAX_GROUPS; i++)
		free(members->live[i].items);
}

int members_coverage(const struct members *members, const struct range *range,
		     struct coverage *coverage, struct error *err)
{
	__u32 first = group_tries_find(members->gen, range->first, range->ipv6);
	__u32 last = group_tries_find(members->gen, range->last, range->ipv6);
	int ret;

	*coverage = (struct coverage){};
	ret = members->groups ? static_lists_coverage(members->gen, range, coverage, err) : 0;
	/* A trie cannot be asked about a range, so its two ends stand for it. */
	coverage->all = (coverage->all | (first & last)) & members->groups;
	coverage->any = (coverage->any | first | last) & members->groups;
	for (int i = 0; i < members->gen->policy->group_count; i++) {
		coverage->all |= (__u32)ranges_contain(&members->live[i], range) << i;
		coverage->any |= (__u32)ranges_overlap(&members->live[i], range) << i;
	}
	return ret;
}

int members_groups_of(const struct members *members, const struct prefix *wire, __u64 *groups,
		      struct error *err)
{
	const struct prefix forms[] = { *wire, prefix_as_client(*wire) };

	*groups = 0;
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++) {
		struct range range = prefix_range(&forms[i]);
		struct coverage coverage;
		int ret = members_coverage(members, &range, &coverage, err);

		if (ret)
			return ret;
		*groups |= coverage.all;
	}
	return 0;
}

const char *first_group(const struct policy *policy, __u64 groups)
{
	return policy->groups[__builtin_ctzll(groups)].name;
}
