/* Notes on the packets that have just opened a connection. maps/tcp/syn_notes.h has the layout. */
#pragma once

#include "bpf/flow/keys.h"

#define NOT_PENDING (-1)

/* @number is a SYN's sequence number. */
static __always_inline struct slot_hash syn_note_hash(const struct packet *packet, __u32 number)
{
	__u64 sum = source_sum(packet) + flow_part(PART_PORTS, packet->source_port) +
		    flow_part(PART_NUMBER, number);

	return slot_hash(&config.secret, sum, packet->protocol == IPPROTO_UDP, SYN_NOTES);
}

static __always_inline __u32 syn_note_time(__u64 now_ns)
{
	return now_ns >> SYN_NOTE_TIME_SHIFT;
}

static __always_inline bool syn_note_is_within(const struct syn_note *note, __u64 age_ns,
					       __u64 now_ns)
{
	/* Another CPU's clock may be a little ahead of ours. */
	return (__s32)(syn_note_time(now_ns) - note->time) <= (__s32)syn_note_time(age_ns);
}

static __always_inline bool syn_note_is_addressed_as(const struct syn_note *note,
						     const struct packet *packet)
{
	return note->port == packet->port &&
	       addresses_equal(&note->destination, &packet->destination);
}

/* The note of an earlier packet like this one, from the last few seconds, or NULL. */
static __always_inline struct syn_note *syn_note_find(const struct packet *packet, __u32 number)
{
	struct slot_hash hash = syn_note_hash(packet, number);
	struct syn_note *note = array_lookup(&syn_notes, hash.set);

	if (!note || likely(note->tag != hash.tag) || !syn_note_is_addressed_as(note, packet))
		return NULL;
	return syn_note_is_within(note, SYN_NOTE_FRESH_NS, packet->now_ns) ? note : NULL;
}

static __always_inline void syn_note_prefetch(const struct packet *packet)
{
	const struct syn_note *note =
		array_lookup(&syn_notes, syn_note_hash(packet, packet->seq).set);

	if (note)
		prefetch(note->tag);
}

/* The slice in which the SYN's handshake began to count as in flight, or NOT_PENDING. */
static __always_inline int syn_pending_since(const struct packet *packet)
{
	const struct syn_note *note = syn_note_find(packet, packet->seq);

	if (!note || note->pending_since == NOT_PENDING ||
	    !handshake_is_in_flight(note->pending_since, packet->now_ns))
		return NOT_PENDING;
	return note->pending_since;
}

/* @value is the port that a SYN is diverted to, or the count of an Initial's free ones. */
static __always_inline void syn_note_write(const struct packet *packet, __u32 number,
					   int pending_since, __u32 value)
{
	struct slot_hash hash = syn_note_hash(packet, number);
	struct syn_note *note = array_lookup(&syn_notes, hash.set);

	if (note)
		*note = (struct syn_note){ .destination = packet->destination,
					   .tag = hash.tag,
					   .time = syn_note_time(packet->now_ns),
					   .port = packet->port,
					   .pending_since = pending_since,
					   .divert_port = value };
}

/*
 * Whether the same SYN has just gone to another address or port. No TCP sends such a twin, and its
 * connection could pass for the other's.
 */
static __always_inline bool syn_is_twin(const struct packet *packet)
{
	struct slot_hash hash = syn_note_hash(packet, packet->seq);
	const struct syn_note *note = array_lookup(&syn_notes, hash.set);

	return note && unlikely(note->tag == hash.tag) &&
	       syn_note_is_within(note, SYN_NOTE_NS, packet->now_ns) &&
	       !syn_note_is_addressed_as(note, packet);
}
