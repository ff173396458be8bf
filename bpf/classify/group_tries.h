/* The groups that other programs have put a source in, through groups/NAME. */
#pragma once

#include "bpf/parse/packet.h"

/* As an argument, the key is also described whole in BTF, which clang omits for an inner map. */
__noinline __u32 tries_search(const struct group_key *given)
{
	struct group_key key;
	__u32 groups = 0;

	if (!given)
		return 0;
	/* Linux 6.1 takes no key from the memory of a global function's argument. */
	key = *given;
	for_each_bounded(i, 0, config.group_count, MAX_GROUPS) {
		void *trie = config.trie_groups >> i & 1 ? array_lookup(&group_tries, i) : NULL;
		const __u32 *member = trie ? bpf_map_lookup_elem(trie, &key) : NULL;

		if (member && *member)
			groups |= 1U << i;
	}
	return groups;
}

static __always_inline __u32 mapped_groups(const struct packet *packet)
{
	struct group_key key = { 128,
				 address_to_public(packet->source, packet_is(packet, PKT_F_IPV6)) };

	return tries_search(&key);
}
