/*
 * One QUIC connection begins with several Initials: a ClientHello with post-quantum keys takes
 * two, and the acknowledgement of the server's another. The first pays for them all.
 */
#pragma once

#include "bpf/tcp/syn_cache.h"

#define QUIC_FREE_INITIALS 3

static __always_inline bool packet_opens_quic(const struct packet *packet)
{
	return uses(FEATURE_QUIC) && packet_is(packet, PKT_F_OPENS) &&
	       packet->protocol == IPPROTO_UDP;
}

/* Comes before the limits. An Initial that is paid for no longer opens a connection. */
__noinline int quic_meet(struct scratch *scratch)
{
	union syn_note note, spent, *stored;

	if (!scratch)
		return 0;
	scratch->syn_hash = syn_hash(&scratch->packet);
	stored = array_lookup(&syn_cache, scratch->syn_hash.set);
	spent = note = syn_recall(stored, scratch->syn_hash.tag, scratch->tick_ns);
	if (!stored || !note.free_initials)
		return 0;
	spent.free_initials--;
	if (__sync_val_compare_and_swap(&stored->word, note.word, spent.word) == note.word)
		scratch->packet.flags &= ~PKT_F_OPENS;
	return 0;
}

/* For an Initial that passed. A spent note stays, so a flow's later Initials each pay. */
__noinline int quic_remember(struct scratch *scratch)
{
	if (scratch && !syn_recall(array_lookup(&syn_cache, scratch->syn_hash.set),
				   scratch->syn_hash.tag, scratch->tick_ns)
				.word)
		syn_remember(scratch, scratch->syn_hash, QUIC_FREE_INITIALS);
	return 0;
}
