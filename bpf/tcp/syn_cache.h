/* Notes on recent SYNs: for telling a retransmission, and for the program that diverts. */
#pragma once

#include "bpf/lib/scratch.h"

static __always_inline struct slot_hash syn_seat(const struct packet *packet)
{
	const volatile struct secret *secret = &config.secret;
	__u64 source =
		hash_group(secret, packet->source.high ^ hash_group(secret, packet->source.low));
	__u64 destination = packet->destination.high + packet->destination.low + packet->port;

	return slot_hash(secret,
			 source + hash_port(secret, packet->source_port) +
				 destination * (secret->ipv6 | 1),
			 0, SYN_NOTES);
}

/* Returns 0 unless the packet's connection has a note from the last two slices. */
__noinline __u64 syn_recall(const struct packet *packet, __u32 slice, bool forget)
{
	union syn_note note, *stored;
	struct slot_hash slot_id;

	if (!packet)
		return 0;
	slot_id = syn_seat(packet);
	stored = array_lookup(&syns, slot_id.set);
	if (!stored)
		return 0;
	note.word = READ_ONCE(stored->word);
	if (note.tag != slot_id.tag || (slice - note.slice + 1) % HANDSHAKE_SLICES > 2)
		return 0;
	if (forget)
		WRITE_ONCE(stored->word, 0);
	return note.word;
}

__noinline int syn_remember(const struct scratch *scratch, __u32 divert_port)
{
	union syn_note note, *stored;
	struct slot_hash slot_id;

	if (!scratch)
		return 0;
	slot_id = syn_seat(&scratch->packet);
	note = (union syn_note){ .tag = slot_id.tag,
				 .slice = handshake_slice(scratch->tick_ns),
				 .divert_port = divert_port };
	stored = array_lookup(&syns, slot_id.set);
	if (stored)
		WRITE_ONCE(stored->word, note.word);
	return 0;
}

/* The slice in which the packet's handshake began to count as in flight, or -1. */
static __always_inline int syn_pending_since(const struct scratch *scratch, bool forget)
{
	union syn_note note = { syn_recall(&scratch->packet, handshake_slice(scratch->tick_ns),
					   forget) };

	return note.word && !note.divert_port ? note.slice : -1;
}
