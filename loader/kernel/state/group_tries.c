#include "kernel/state/group_tries.h"

#include <errno.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "maps/public.h"

int group_trie_named(const struct generation *gen, const char *name)
{
	struct error ignored;
	int group = gen ? policy_find_group(gen->policy, name, &ignored) : -1;

	return group >= 0 && group < MAX_GROUPS ? gen->tries[group] : -1;
}

static int trie_create(const struct bpf_object *object)
{
	const struct bpf_map *pattern = bpf_object__find_map_by_name(object, "group_trie");
	LIBBPF_OPTS(bpf_map_create_opts, opts, .map_flags = bpf_map__map_flags(pattern),
		    .btf_fd = bpf_object__btf_fd(object),
		    .btf_key_type_id = bpf_map__btf_key_type_id(pattern),
		    .btf_value_type_id = bpf_map__btf_value_type_id(pattern));

	return bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, "group_trie", sizeof(struct group_key),
			      sizeof(__u32), MAX_TRIE_ENTRIES, &opts);
}

/* In one batch: an update of a map of maps waits for an RCU grace period. */
int group_tries_link(const struct load_opts *opts, const struct bpf_object *object)
{
	int tries[MAX_GROUPS], ret = 0;
	__u32 keys[MAX_GROUPS], count = 0, done;

	for (int i = 0; !ret && i < opts->policy->group_count; i++) {
		const struct group *group = &opts->policy->groups[i];
		int kept = group_trie_named(opts->running, group->name);

		if (!group->map)
			continue;
		if (kept < 0)
			kept = group_trie_named(opts->fallback, group->name);
		keys[count] = i;
		tries[count] = kept < 0 ? trie_create(object) : dup(kept);
		ret = tries[count++] < 0 ? -errno : 0;
	}
	done = count;
	if (!ret && count)
		ret = bpf_map_update_batch(bpf_object__find_map_fd_by_name(object, "group_tries"),
					   keys, tries, &done, NULL);
	while (count)
		close_fd(&tries[--count]);
	return ret;
}

__u32 group_tries_find(const struct generation *gen, struct address host, bool ipv6)
{
	struct group_key key = { 128, address_to_public(host, ipv6) };
	__u32 groups = 0, member;

	for (int i = 0; i < gen->policy->group_count; i++)
		if (gen->tries[i] >= 0 && !bpf_map_lookup_elem(gen->tries[i], &key, &member))
			groups |= (__u32) !!member << i;
	return groups;
}

/* The walk starts again whenever its last key has been deleted, so it is bounded. */
size_t group_trie_count(const struct generation *gen, int group)
{
	struct group_key key;
	size_t count = 0;

	while (gen->tries[group] >= 0 && count < MAX_TRIE_ENTRIES &&
	       !bpf_map_get_next_key(gen->tries[group], count ? &key : NULL, &key))
		count++;
	return count;
}
