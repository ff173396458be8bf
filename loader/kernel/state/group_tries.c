#include "kernel/state/group_tries.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "maps/public.h"

/* The length of ::ffff:0:0/96, which stands for all of IPv4. */
#define IPV4_ROOT 96

static struct group_key ipv4_cut_to(__u32 length)
{
	return (struct group_key){ length, address_to_public((struct address){}, false) };
}

static bool trie_holds(int trie, struct group_key key)
{
	__u32 member;

	return trie >= 0 && !bpf_map_lookup_elem(trie, &key, &member) && member;
}

int group_trie_named(const struct generation *gen, const char *name)
{
	struct error ignored;
	int group = gen ? policy_find_group(gen->policy, name, &ignored) : -1;

	return group >= 0 && group < MAX_GROUPS ? gen->tries[group] : -1;
}

/* With a hole for IPv4, or the ::/8 of a list of IPv6 bogons would cover all of it. */
static int trie_create(const struct bpf_object *object)
{
	const struct bpf_map *pattern = bpf_object__find_map_by_name(object, "group_trie");
	LIBBPF_OPTS(bpf_map_create_opts, opts, .map_flags = bpf_map__map_flags(pattern),
		    .btf_fd = bpf_object__btf_fd(object),
		    .btf_key_type_id = bpf_map__btf_key_type_id(pattern),
		    .btf_value_type_id = bpf_map__btf_value_type_id(pattern));
	struct group_key hole = ipv4_cut_to(IPV4_ROOT);
	int trie = bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, "group_trie", sizeof(struct group_key),
				  sizeof(__u32), MAX_TRIE_ENTRIES, &opts);

	if (trie >= 0 && bpf_map_update_elem(trie, &hole, &(__u32){ 0 }, BPF_ANY))
		close_fd(&trie);
	return trie;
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
	__u32 groups = 0;

	for (int i = 0; i < gen->policy->group_count; i++)
		groups |= (__u32)trie_holds(gen->tries[i], key) << i;
	return groups;
}

bool group_trie_spans_ipv4(const struct generation *gen, int group)
{
	return trie_holds(gen->tries[group], ipv4_cut_to(IPV4_ROOT - 1)) &&
	       trie_holds(gen->tries[group], ipv4_cut_to(IPV4_ROOT));
}

/* The walk starts again whenever its last key has been deleted, so it is bounded. */
size_t group_trie_count(const struct generation *gen, int group)
{
	struct group_key key, hole = ipv4_cut_to(IPV4_ROOT);
	int trie = gen->tries[group];
	size_t count = 0;

	for (size_t step = 0; trie >= 0 && step < MAX_TRIE_ENTRIES &&
			      !bpf_map_get_next_key(trie, step ? &key : NULL, &key);
	     step++)
		count += memcmp(&key, &hole, sizeof(key)) != 0 || trie_holds(trie, key);
	return count;
}
