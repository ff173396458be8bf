/*
 * A later fragment has no ports, so its first fragment speaks for it.
 *
 * One that passes also pays for the rest of its datagram, so that the default bucket for
 * fragments does not hold back a tunnel. The credit is its sender's, since fragments may be
 * reordered. It is kept as a note's time, and so it also runs out within a second.
 */
#pragma once

#include "bpf/flow/flow_table.h"
#include "bpf/flow/notes.h"

/* A later fragment is served if its sender has just sent a first one that is. */
#define FRAGMENTING_HOLD_NS (5 * NS_PER_S)

#define FRAGMENT_COST_NS (NS_PER_MS / 4)
/* The largest datagram, in fragments of the least MTU of IPv6. */
#define DATAGRAM_CREDIT_NS (54 * FRAGMENT_COST_NS)
#define MOST_CREDIT_NS NS_PER_S

static __always_inline __u64 fragment_key(const struct packet *packet)
{
	return key_of(KEY_FRAGMENT,
		      flow_address_sum(packet) + flow_part(PART_NUMBER, packet->fragment_id));
}

static __always_inline __u64 fragmenting_key(const struct packet *packet)
{
	return key_of(KEY_FRAGMENTING_SENDER, flow_address_sum(packet));
}

static __always_inline bool fragment_is_established(const struct packet *packet)
{
	return flow_state(flow_read(fragment_key(packet)), flow_time(packet->now_ns));
}

static __always_inline bool fragment_is_orphan(const struct packet *packet)
{
	return note_read(NOTES_OF_RATES, fragmenting_key(packet)) <= packet->now_ns;
}

/* For a first fragment that something may serve. */
__noinline int fragment_vouch(const struct packet *packet, __u32 is_in_flow)
{
	__u32 now;

	if (!packet)
		return 0;
	now = flow_time(packet->now_ns);
	note_keep(NOTES_OF_RATES, fragmenting_key(packet), FRAGMENTING_HOLD_NS, packet->now_ns);
	if (is_in_flow)
		flow_write(fragment_key(packet), flow_read(fragment_key(packet)).word,
			   flow_word(FLOW_DATAGRAM, now, now), now);
	return 0;
}

static __always_inline __u64 credit_key(const struct packet *packet)
{
	return key_of(KEY_FRAGMENT_CREDIT, source_sum(packet));
}

/* For a later fragment. Returns whether it has been paid for. */
__noinline int fragment_spend_credit(const struct packet *packet)
{
	__u64 key, until_ns;

	if (!packet || !config.credits_fragments)
		return false;
	key = credit_key(packet);
	until_ns = note_read(NOTES_OF_RATES, key);
	return until_ns >= packet->now_ns + FRAGMENT_COST_NS &&
	       note_write(NOTES_OF_RATES, key, until_ns - FRAGMENT_COST_NS, packet->now_ns);
}

/* For a fragment that the limits have admitted. */
__noinline int fragment_earn_credit(const struct packet *packet)
{
	__u64 key, now_ns, until_ns;

	if (!packet || !config.credits_fragments || packet_is(packet, PKT_F_PORTLESS))
		return 0;
	key = credit_key(packet);
	now_ns = packet->now_ns;
	until_ns = note_read(NOTES_OF_RATES, key);
	until_ns = (until_ns > now_ns ? until_ns : now_ns) + DATAGRAM_CREDIT_NS;
	return note_write(NOTES_OF_RATES, key, at_most(until_ns, now_ns + MOST_CREDIT_NS), now_ns);
}
