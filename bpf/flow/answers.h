/*
 * Who has been seen to answer whom. Only what this side sends can make one of these notes, and
 * nothing that arrives can end one, so a forger cannot hide a destination's answers.
 *
 * Each packet here is as it arrives: its source is the other side.
 */
#pragma once

#include "bpf/flow/host.h"
#include "bpf/flow/notes.h"

#define ADDRESS_HOLD_NS (120 * NS_PER_S)
#define SERVICE_HOLD_NS (600 * NS_PER_S)
/* Routes change, so an older answer of a service says nothing of the way that the next takes. */
#define SERVICE_ROUTE_NS (30 * NS_PER_S)
/* Linux sends each peer one ICMP error a second. */
#define REJECTION_HOLD_NS (5 * NS_PER_S)
/* Any forged source may get an answer. One that then comes back outlasts all of those. */
#define ANSWERED_HOLD_NS (600 * NS_PER_S)
#define CONVERSED_HOLD_NS (86400 * NS_PER_S)

/*
 * A stranger's note counts its unanswered packets in its low bits, one in each step at most. So it
 * takes both many packets and a fifth of a second to be ignored.
 */
#define STRANGER_HOLD_NS (10 * NS_PER_S)
#define STRANGER_COUNT 0xffULL
#define STRANGER_STEP_NS (8 * NS_PER_MS)
#define IGNORED_STEPS 16

static __always_inline __u64 address_key(const struct packet *packet)
{
	return key_of(KEY_ADDRESS, destination_sum(packet));
}

static __always_inline bool address_is_seen(const struct packet *packet)
{
	return note_read(NOTES_OF_DESTINATIONS, address_key(packet)) > packet->now_ns;
}

/* Until when the destination's service counts as one that answers. */
static __always_inline __u64 service_answers_until(const struct packet *packet)
{
	return note_read(NOTES_OF_DESTINATIONS, key_of(KEY_SERVICE, service_sum(packet)));
}

static __always_inline void service_note_answer(const struct packet *packet)
{
	note_keep(NOTES_OF_DESTINATIONS, key_of(KEY_SERVICE, service_sum(packet)), SERVICE_HOLD_NS,
		  packet->now_ns);
	if (is_for_this_host(packet))
		port_note_open(packet);
}

static __always_inline bool sender_was_served(const struct packet *packet)
{
	return note_read(NOTES_OF_CLIENTS, sender_key(packet)) > packet->now_ns;
}

static __always_inline bool sender_is_ignored(const struct packet *packet)
{
	__u64 note = note_read(NOTES_OF_STRANGERS, sender_key(packet));

	return note > packet->now_ns && (note & STRANGER_COUNT) >= IGNORED_STEPS &&
	       service_answers_until(packet) > packet->now_ns && !sender_was_served(packet);
}

/* For a datagram that is not established, and goes on to the stack. */
__noinline int stranger_note(const struct packet *packet)
{
	__u64 until_ns, key, note, count = 0;

	if (!packet)
		return 0;
	until_ns = packet->now_ns + STRANGER_HOLD_NS;
	key = sender_key(packet);
	note = note_read(NOTES_OF_STRANGERS, key);
	if (note + STRANGER_STEP_NS > until_ns)
		return 0;
	if (note > packet->now_ns)
		count = at_most((note & STRANGER_COUNT) + 1, IGNORED_STEPS);
	/* A stream to a service that answers nobody stays its client, whoever is answered later. */
	if (uses(FEATURE_ADAPTIVE) && count == IGNORED_STEPS &&
	    service_answers_until(packet) <= packet->now_ns)
		note_keep(NOTES_OF_CLIENTS, key, CONVERSED_HOLD_NS, packet->now_ns);
	return note_write(NOTES_OF_STRANGERS, key, (until_ns & ~STRANGER_COUNT) | count,
			  packet->now_ns);
}

/* For a datagram that this side sends. It is an answer only if the other side has sent first. */
__noinline int answer_note(const struct packet *packet)
{
	if (!packet || note_read(NOTES_OF_STRANGERS, sender_key(packet)) <= packet->now_ns)
		return 0;
	service_note_answer(packet);
	if (uses(FEATURE_ADAPTIVE))
		note_keep(NOTES_OF_CLIENTS, sender_key(packet), ANSWERED_HOLD_NS, packet->now_ns);
	return 0;
}

/* For an established datagram. Short flows to other ports are this host's own queries. */
__noinline int conversation_note(const struct packet *packet, __u32 state)
{
	if (!packet || (state != FLOW_STREAM && service_answers_until(packet) <= packet->now_ns))
		return 0;
	service_note_answer(packet);
	if (uses(FEATURE_ADAPTIVE))
		note_keep(NOTES_OF_CLIENTS, sender_key(packet), CONVERSED_HOLD_NS, packet->now_ns);
	return 0;
}

/* Of the /24, or the /64. */
static __always_inline __u64 rejecting_network_key(const struct packet *packet)
{
	__u64 high = packet->destination.high;

	if (!packet_came_as_ipv6(packet))
		high >>= 40;
	return key_of(KEY_REJECTING_NETWORK, flow_part(1, high >> 32) + flow_part(5, high));
}

static __always_inline bool network_rejects(const struct packet *packet)
{
	return note_read(NOTES_OF_DESTINATIONS, rejecting_network_key(packet)) > packet->now_ns;
}

static __always_inline bool service_was_rejected(const struct packet *packet)
{
	return note_read(NOTES_OF_DESTINATIONS, key_of(KEY_REJECTED_SERVICE, service_sum(packet))) >
	       packet->now_ns;
}

/* For a packet to which this side says "unreachable". */
__noinline int rejection_note(const struct packet *packet)
{
	if (!packet)
		return 0;
	note_keep(NOTES_OF_DESTINATIONS, rejecting_network_key(packet), REJECTION_HOLD_NS,
		  packet->now_ns);
	note_keep(NOTES_OF_DESTINATIONS, key_of(KEY_REJECTED_SERVICE, service_sum(packet)),
		  REJECTION_HOLD_NS, packet->now_ns);
	return 0;
}
