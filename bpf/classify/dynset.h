/* Looking up bans and live group members, and adding those that a source has earned. */
#pragma once

#include "bpf/limit/match.h"
#include "bpf/limit/rate_clock.h"

/* Old marks examined for each new one. More than one, so that expired ones are caught up with. */
#define SWEEP_STEPS 4

static __always_inline struct dynset_key dynset_key(const struct dynset_index *marked,
						    __u64 class_id, const struct address *source)
{
	const struct address *mask = &marked->classes[class_id].meaning.mask;

	return (struct dynset_key){ { source->high & mask->high, source->low & mask->low },
				    class_id };
}

static __always_inline bool ban_covers(const struct dynset_scope *ban, const struct packet *packet)
{
	if (!ban->any_protocol && !protocols_hold(ban->protocols, packet->protocol))
		return false;
	if (!ban->port_count)
		return true;
	if (!packet_is(packet, PKT_F_PORTS))
		return false;
	for (int i = 0; i < ban->port_count && i < MAX_PORT_RANGES; i++)
		if (packet->port >= ban->ports[i].first && packet->port <= ban->ports[i].last)
			return true;
	return false;
}

__noinline int roster_apply(struct scratch *scratch, __u64 index)
{
	const struct dynset_index *marked = array_lookup(&dynset_index, 0);
	const struct dynset_class *class_id;
	const __u64 *until_ns;
	struct packet *packet;
	struct dynset_key key;

	if (!scratch || !marked || !below(index, MAX_DYNSET_CLASSES))
		return 0;
	packet = &scratch->packet;
	class_id = &marked->classes[index];
	if (class_id->until_ns <= scratch->tick_ns ||
	    class_id->meaning.ipv6 != packet_is(packet, PKT_F_IPV6))
		return 0;
	key = dynset_key(marked, index, &packet->source);
	until_ns = bpf_map_lookup_elem(&marks, &key);
	if (!until_ns || *until_ns <= scratch->tick_ns)
		return 0;

	if (!class_id->meaning.group_tag && ban_covers(&class_id->meaning, packet))
		packet->groups |= GROUP_BANNED;
	for (int group = 0; group < config.group_count && group < MAX_GROUPS; group++)
		if (class_id->meaning.group_tag == config.group_tags[group])
			packet->groups |= 1ULL << group;
	return 0;
}

static long roster_step(__u32 index, struct scratch **scratch)
{
	roster_apply(*scratch, index);
	return 0;
}

/* Adds to packet->groups. */
__noinline int marks_apply(struct scratch *scratch)
{
	const struct dynset_index *marked = array_lookup(&dynset_index, 0);

	if (marked)
		bpf_loop(marked->nr_classes, roster_step, &scratch, 0);
	return 0;
}

static __always_inline bool marks_in_use(const struct scratch *scratch)
{
	const struct dynset_index *marked = array_lookup(&dynset_index, 0);

	return marked && marked->until_ns > scratch->tick_ns;
}

/* The quick test: most sources cost only a bit's worth. */
static __always_inline bool may_be_marked(const struct scratch *scratch,
					  const struct packet *packet)
{
	const struct dynset_index *marked = array_lookup(&dynset_index, 0);
	__u64 bit, word;

	if (!marked || marked->until_ns <= scratch->tick_ns)
		return false;
	bit = filter_bit(packet->source.high, packet_is(packet, PKT_F_IPV6));
	word = bit / 64;
	return !below(word, ARRAY_SIZE(marked->filter)) || marked->filter[word] >> bit % 64 & 1 ||
	       marked->unfiltered_until_ns > scratch->tick_ns;
}

/*
 * Each earned mark has a place in the queue `earned`, which is what bounds their number. Nothing
 * else needs to run for an expired one to give its place up, and a live one never does.
 */
__noinline int earned_sweep_one(__u64 now_ns)
{
	const __u64 *until_ns;
	struct dynset_key key;

	if (bpf_map_pop_elem(&earned, &key))
		return 0;
	until_ns = bpf_map_lookup_elem(&marks, &key);
	if (until_ns && (*until_ns <= now_ns || bpf_map_push_elem(&earned, &key, 0)))
		bpf_map_delete_elem(&marks, &key);
	return 0;
}

static __always_inline void raise_to(__u64 *until_ns, __u64 at_least_ns)
{
	__u64 old = READ_ONCE(*until_ns);

	/* A CPU that wins this race has almost always written as late a time. */
	if (old < at_least_ns &&
	    __sync_val_compare_and_swap(until_ns, old, at_least_ns) < at_least_ns)
		WRITE_ONCE(*until_ns, at_least_ns);
}

/* Marks the packet's source. Returns whether the mark is new. */
__noinline int mark_earn(struct scratch *scratch, __u64 class_id, __u64 until_ns)
{
	struct dynset_index *marked = array_lookup(&dynset_index, 0);
	__u64 *existing, bit, word;
	struct dynset_key key;
	bool ipv6, is_new;

	if (!scratch || !marked || !below(class_id, MAX_DYNSET_CLASSES))
		return false;
	key = dynset_key(marked, class_id, &scratch->packet.source);
	raise_to(&marked->classes[class_id].until_ns, until_ns);
	raise_to(&marked->until_ns, until_ns);
	ipv6 = packet_is(&scratch->packet, PKT_F_IPV6);
	if (marked->classes[class_id].meaning.length < filter_prefix(ipv6))
		raise_to(&marked->unfiltered_until_ns, until_ns);
	bit = filter_bit(key.address.high, ipv6);
	word = bit / 64;
	if (below(word, ARRAY_SIZE(marked->filter)))
		__sync_fetch_and_or(&marked->filter[word], 1ULL << bit % 64);

	existing = bpf_map_lookup_elem(&marks, &key);
	if (existing) {
		is_new = __sync_lock_test_and_set(existing, until_ns) <= scratch->tick_ns;
	} else {
		for (int i = 0; i < SWEEP_STEPS; i++)
			earned_sweep_one(scratch->tick_ns);
		is_new = !bpf_map_push_elem(&earned, &key, 0) &&
			 !bpf_map_update_elem(&marks, &key, &until_ns, BPF_NOEXIST);
	}
	if (is_new)
		__sync_fetch_and_add(&marked->changes, 1);
	return is_new;
}
