/* The group `known`: sources that have shown that they are not forged, as far as one can tell. */
#pragma once

#include "bpf/lib/table.h"
#include "bpf/parse/packet.h"

/* Visits count if they are this far apart, and this close. */
#define VISIT_GAP_MS 1000
#define VISIT_MEMORY_MS (600 * 1000)
/* Nothing is learnt from visits for this long after a cap has refused. */
#define CALM_NS (5 * NS_PER_S)

static __always_inline struct slot_hash known_hash_of(const struct packet *packet)
{
	return source_hash(&config.secret, packet->source.high, packet_is(packet, PKT_F_IPV6),
			   KNOWN_SETS);
}

/* The source's word, or 0. */
static __always_inline __u64 known_read(const struct packet *packet)
{
	struct slot_hash hash = known_hash_of(packet);
	const struct set *set = array_lookup(&known, hash.set);
	struct slot slot;

	return set && slot_read(set, hash.tag, &slot) ? slot.word : 0;
}

/* Adds to packet->groups. */
static __always_inline void known_apply(struct packet *packet)
{
	if (known_word_holds(known_read(packet), packet->now_ns))
		packet->groups |= 1ULL << GROUP_KNOWN;
}

/* Any known source outweighs every mere visitor. */
static __always_inline __u64 known_weigh(const void *now_ms, __u32 tag, __u64 word)
{
	__u64 until_ms = word >> KNOWN_VISIT_BITS;

	return until_ms > *(const __u64 *)now_ms ? (word & KNOWN_VISITS) << 48 | until_ms : 0;
}

/* A lost race costs one visit, or one refresh. */
__noinline int known_write(const struct packet *packet, __u64 visits)
{
	__u64 now_ms, until_ms, least = ~0ULL;
	struct slot_hash hash;
	struct slot slot;
	struct set *set;

	if (!packet)
		return 0;
	hash = known_hash_of(packet);
	set = array_lookup(&known, hash.set);
	if (!set || !slot_read(set, hash.tag, &slot))
		return 0;
	now_ms = packet->now_ns / NS_PER_MS;
	until_ms = now_ms + (visits == KNOWN_VISITS ? KNOWN_FOR_MS : VISIT_MEMORY_MS);
	for (int i = 0; i < SET_SLOTS; i++)
		least = at_most(least, known_weigh(&now_ms, 0, set->words[i]));
	return (slot_exists(&slot) || least >> 48 <= visits) &&
	       slot_write(set, hash.tag, &slot, until_ms << KNOWN_VISIT_BITS | visits, known_weigh,
			  &now_ms);
}

/* How many visits the source has made with this packet, or 0 if it does not count as one. */
__noinline int known_count_visits(const struct packet *packet)
{
	__u64 word, until_ms, now_ms, visits = 0;

	if (!packet || packet->now_ns < map_value(shared_state)->cap_refused_ns + CALM_NS)
		return 0;
	word = known_read(packet);
	until_ms = word >> KNOWN_VISIT_BITS;
	now_ms = packet->now_ns / NS_PER_MS;
	if (until_ms > now_ms) {
		visits = word & KNOWN_VISITS;
		if (until_ms - now_ms + VISIT_GAP_MS >
		    (visits == KNOWN_VISITS ? KNOWN_FOR_MS : VISIT_MEMORY_MS))
			return 0;
	}
	return at_most(visits + 1, KNOWN_VISITS);
}

static __always_inline bool known_matters(const struct packet *packet)
{
	__u32 flags = config.known_flags;

	return uses(FEATURE_KNOWN) && (packet->flags & flags) == flags;
}

static __always_inline void known_note_cap_refusal(__u64 now_ns)
{
	struct shared_state *shared = map_value(shared_state);

	if (shared->cap_refused_ns < now_ns)
		shared->cap_refused_ns = now_ns;
}
