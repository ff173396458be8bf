/*
 * One QUIC connection begins with several Initials: a ClientHello with post-quantum keys takes
 * two, and the acknowledgement of the server's another. The first pays for them all.
 */
#pragma once

#include "bpf/flow/syn_notes.h"

#define QUIC_FREE_INITIALS 3

static __always_inline bool packet_opens_quic(const struct packet *packet)
{
	return uses(FEATURE_QUIC) && packet_is(packet, PKT_F_OPENS) &&
	       packet->protocol == IPPROTO_UDP;
}

/* An Initial has no sequence number, so its destination stands in for one. */
static __always_inline __u32 quic_note_number(const struct packet *packet)
{
	return service_sum(packet) >> 32;
}

/* Returns whether an earlier Initial has paid for this one, which then opens no connection. */
__noinline int quic_take_free_initial(const struct packet *packet)
{
	struct syn_note *note = packet ? syn_note_find(packet, quic_note_number(packet)) : NULL;
	__u32 left = note ? READ_ONCE(note->free_initials) : 0;

	return left && __sync_val_compare_and_swap(&note->free_initials, left, left - 1) == left;
}

/* For an Initial that has paid. A spent note stays, so a flow's later Initials each pay. */
__noinline int quic_note_paid(const struct packet *packet)
{
	if (packet && !syn_note_find(packet, quic_note_number(packet)))
		syn_note_write(packet, quic_note_number(packet), NOT_PENDING, QUIC_FREE_INITIALS);
	return 0;
}
