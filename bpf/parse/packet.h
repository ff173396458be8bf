/* What the parser finds in a frame. Every later stage reads this, and not the frame. */
#pragma once

#include <linux/in.h>

#include "bpf/lib/compiler.h"

struct packet {
	struct address source;
	struct address destination;
	__u64 now_ns; /* when it came, to within a tick */
	__u64 groups; /* of its source, as classify() finds them */
	__u32 length; /* of the frame */
	__u32 flags;
	__u32 network; /* offsets in the frame */
	__u32 transport;
	__u32 end; /* of the IP packet, by its own account */
	__u16 source_port;
	__u16 port;
	__u8 protocol;
	/* The rest are there only if the policy asks, or for a frame that is not plain. */
	__u8 hop_limit;
	__u8 tcp_flags;
	__u8 requests; /* at the gate: how many it stands for */
	__u16 ip_length;
	__u8 evidence; /* with PKT_F_EVIDENCE */
	__u32 fragment_id;
	__u32 seq;
	__u32 ack;
};

/* The first bytes after a TCP or UDP header. */
struct payload {
	__u8 bytes[PAYLOAD_WINDOW + MAX_PAYLOAD_BYTES] __attribute__((aligned(8)));
	__u8 length;
};

/* Whether it has any of @flags. */
static __always_inline bool packet_is(const struct packet *packet, enum pkt_flag flags)
{
	return packet->flags & flags;
}

/* The family of its headers and its destination, which NAT64 makes differ from its source's. */
static __always_inline bool packet_came_as_ipv6(const struct packet *packet)
{
	return packet_is(packet, PKT_F_IPV6 | PKT_F_NAT64);
}

static __always_inline bool packet_is_syn(const struct packet *packet)
{
	return packet_is(packet, PKT_F_OPENS) && packet->protocol == IPPROTO_TCP;
}

/* Whether it is known to be established, and does not merely count as that. */
static __always_inline bool packet_is_in_flow(const struct packet *packet)
{
	return (packet->flags & (PKT_F_ESTABLISHED | PKT_F_UNSEEN)) == PKT_F_ESTABLISHED;
}

static __always_inline bool addresses_equal(const struct address *a, const struct address *b)
{
	return a->high == b->high && a->low == b->low;
}

static __always_inline void counter_add(struct counter *counter, const struct packet *packet)
{
	counter->packets++;
	counter->bytes += packet->length;
}

/* @key is one of the map `details`. */
static __always_inline void detail_add(__u32 key, const struct packet *packet)
{
	struct counter *counter = array_lookup(&details, key);

	if (counter)
		counter_add(counter, packet);
}
