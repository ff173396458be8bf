/* Looking a source up among the bans and live group members. maps/dynset.h has the layout. */
#pragma once

#include "bpf/lib/ranges.h"
#include "bpf/parse/packet.h"

static __always_inline struct dynset_key dynset_key(const struct dynset_class *cls, __u64 class_id,
						    const struct address *source)
{
	const struct address *mask = &cls->scope.mask;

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
	for (__u64 i = 0; i < MAX_PORT_RANGES && i != ban->port_count; i++)
		if (packet->port >= ban->ports[i].first && packet->port <= ban->ports[i].last)
			return true;
	return false;
}

/* Adds to packet->groups. */
__noinline int dynset_class_apply(struct packet *packet, __u64 class_id)
{
	const struct dynset_class *cls =
		&map_value(dynset_index)->classes[bounded(class_id, MAX_DYNSET_CLASSES)];
	const __u64 *until_ns;
	struct dynset_key key;

	if (!packet)
		return 0;
	if (cls->until_ns <= packet->now_ns || cls->scope.ipv6 != packet_is(packet, PKT_F_IPV6))
		return 0;
	key = dynset_key(cls, class_id, &packet->source);
	until_ns = bpf_map_lookup_elem(&dynset, &key);
	if (!until_ns || *until_ns <= packet->now_ns)
		return 0;

	if (!cls->scope.group_tag && ban_covers(&cls->scope, packet))
		packet->groups |= GROUP_BANNED;
	for_each_unrolled(group, 0, config.group_count)
		if (cls->scope.group_tag == config.group_tags[group])
			packet->groups |= 1ULL << group;
	return 0;
}

static long dynset_step(__u32 class_id, struct packet **packet)
{
	dynset_class_apply(*packet, class_id);
	return 0;
}

__noinline int dynset_apply(struct packet *packet)
{
	bpf_loop(map_value(dynset_index)->nr_classes, dynset_step, &packet, 0);
	return 0;
}

static __always_inline bool dynset_in_use(const struct packet *packet)
{
	return map_value(dynset_index)->until_ns > packet->now_ns;
}

/* The quick test: most sources cost only a bit's worth. */
static __always_inline bool may_be_in_dynset(const struct packet *packet)
{
	const struct dynset_index *index = map_value(dynset_index);
	__u64 bit;

	if (likely(!dynset_in_use(packet)))
		return false;
	bit = filter_bit(packet->source.high, packet_is(packet, PKT_F_IPV6));
	return bitmap_holds(index->filter, bit) || index->unfiltered_until_ns > packet->now_ns;
}
