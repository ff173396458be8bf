/* The group `known`: sources that have shown that they are not forged, as far as one can tell. */
#pragma once

#include "bpf/lib/table.h"
#include "bpf/tcp/sk_lookup.h"

/* Visits count if they are this far apart, and this close. */
#define VISIT_GAP_MS 1000
#define VISIT_MEMORY_MS (600 * 1000)
/* Nothing is learnt from visits for this long after a cap has refused. */
#define CALM_NS (5 * NS_PER_S)

static __always_inline struct set *known_set(const struct packet *packet, __u32 *tag)
{
	struct slot_hash slot_id =
		known_hash(&config.secret, packet->source.high, packet_is(packet, PKT_F_IPV6));

	*tag = slot_id.tag;
	return array_lookup(&known, slot_id.set);
}

/* The source's word, or 0. */
__noinline __u64 known_read(const struct packet *packet)
{
	const struct set *set;
	__u64 slot, word;
	__u32 tag;

	if (!packet || !(set = known_set(packet, &tag)))
		return 0;
	slot = set_find(set, tag);
	return slot < SET_SLOTS && set_read(set, slot, tag, &word) ? word : 0;
}

/* Any known source outweighs every mere visitor. */
static __always_inline __u64 known_weigh(const void *now_ms, __u32 tag, __u64 word)
{
	__u64 until_ms = word >> KNOWN_VISIT_BITS;

	return until_ms > *(const __u64 *)now_ms ? (word & KNOWN_VISITS) << 48 | until_ms : 0;
}

/* A lost race costs one visit, or one refresh. */
__noinline int known_write(const struct scratch *scratch, __u64 visits)
{
	__u64 now_ms, word, slot, least = ~0ULL;
	struct set *set;
	__u32 tag;

	if (!scratch || !(set = known_set(&scratch->packet, &tag)))
		return 0;
	now_ms = scratch->tick_ns / NS_PER_MS;
	word = (now_ms + (visits == KNOWN_VISITS ? KNOWN_FOR_MS : VISIT_MEMORY_MS))
		       << KNOWN_VISIT_BITS |
	       visits;
	slot = set_find(set, tag);
	if (slot < SET_SLOTS) {
		__u64 old;

		return set_read(set, slot, tag, &old) && set_move(set, slot, old, word);
	}
	for (int i = 0; i < SET_SLOTS; i++)
		least = at_most(least, known_weigh(&now_ms, 0, set->words[i]));
	return least >> 48 <= visits && set_open(set, tag, word, known_weigh, &now_ms) != RACED;
}

/* For an admitted packet. TCP that ends here has a handshake to prove itself by, and only that. */
__noinline int known_visit(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct shared_state *shared = array_lookup(&shared_state, 0);
	__u64 word, until_ms, now_ms, visits = 0;

	if (!scratch || !shared || scratch->tick_ns < shared->cap_refused_ns + CALM_NS)
		return 0;
	word = known_read(&scratch->packet);
	until_ms = word >> KNOWN_VISIT_BITS;
	now_ms = scratch->tick_ns / NS_PER_MS;
	if (until_ms > now_ms) {
		visits = word & KNOWN_VISITS;
		if (until_ms - now_ms + VISIT_GAP_MS >
		    (visits == KNOWN_VISITS ? KNOWN_FOR_MS : VISIT_MEMORY_MS))
			return 0;
	}
	if (scratch->packet.protocol == IPPROTO_TCP && !config.simulated &&
	    packet_socket_state(ctx, scratch))
		return 0;
	return known_write(scratch, at_most(visits + 1, KNOWN_VISITS));
}

static __always_inline bool known_matters(const struct packet *packet)
{
	__u32 flags = config.known_flags;

	return uses(FEATURE_KNOWN) && (packet->flags & flags) == flags;
}

static __always_inline void known_note_refusal(const struct scratch *scratch, __u64 index)
{
	struct shared_state *shared = array_lookup(&shared_state, 0);

	if (shared && config.limits[index].per > PER_FLOW &&
	    shared->cap_refused_ns < scratch->tick_ns)
		shared->cap_refused_ns = scratch->tick_ns;
}
