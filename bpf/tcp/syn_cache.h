/* Notes on recent SYNs: for telling a retransmission, and for the program that diverts. */
#pragma once

#include "bpf/parse/frame.h"

static __always_inline struct slot_hash syn_hash(const struct packet *packet)
{
	const volatile struct secret *secret = &config.secret;
	__u64 source =
		hash_group(secret, packet->source.high ^ hash_group(secret, packet->source.low));
	__u64 destination = packet->destination.high + packet->destination.low + packet->port;

	return slot_hash(secret,
			 source + hash_port(secret, packet->source_port) +
				 destination * (secret->ipv6 | 1),
			 packet->protocol == IPPROTO_UDP, SYN_NOTES);
}

/* All zeros unless @stored is that connection's note, from the last two slices. */
static __always_inline union syn_note syn_recall(const union syn_note *stored, __u32 tag,
						 __u64 now_ns)
{
	union syn_note note = { stored ? READ_ONCE(stored->word) : 0 };

	if (note.tag != tag || (handshake_slice(now_ns) - note.slice + 1) % HANDSHAKE_SLICES > 2)
		return (union syn_note){};
	return note;
}

/* @value is the note's last field. */
static __always_inline void syn_remember(const struct scratch *scratch, struct slot_hash hash,
					 __u16 value)
{
	union syn_note note = { .tag = hash.tag,
				.slice = handshake_slice(scratch->tick_ns),
				.divert_port = value };
	union syn_note *stored = array_lookup(&syn_cache, hash.set);

	if (stored)
		WRITE_ONCE(stored->word, note.word);
}

/* Names the packet's note for the functions below, and starts to fetch it. */
static __always_inline void syn_select(struct scratch *scratch)
{
	const union syn_note *stored;

	scratch->syn_hash = syn_hash(&scratch->packet);
	stored = array_lookup(&syn_cache, scratch->syn_hash.set);
	if (stored)
		prefetch(stored->word);
}

/* Whether the packet's handshake counts as in flight. Sets pending_since. */
static __always_inline bool syn_is_pending(struct scratch *scratch, bool forget)
{
	struct slot_hash hash = scratch->syn_hash;
	union syn_note *stored = array_lookup(&syn_cache, hash.set);
	union syn_note note = syn_recall(stored, hash.tag, scratch->tick_ns);
	bool pending = note.word && !note.divert_port;

	if (forget && stored && note.word)
		WRITE_ONCE(stored->word, 0);
	scratch->pending_since = pending ? note.slice : -1;
	return pending;
}
