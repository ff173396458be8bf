/* Telling which sockets came in through the interface. maps/tcp/syn_notes.h has the layout. */
#pragma once

#include "bpf/tcp/sk_lookup.h"

static __always_inline struct slot_hash ingress_syn_hash(struct address source, __u16 port,
							 __u32 seq)
{
	const volatile struct secret *secret = &config.secret;

	return slot_hash(secret,
			 hash_group(secret, source.high ^ hash_group(secret, source.low)) +
				 hash_port(secret, port) + seq * (secret->ipv6 | 1),
			 0, INGRESS_SYNS);
}

/*
 * For a SYN that goes on to the stack. Returns false for the twin of one that went elsewhere, which
 * no TCP sends, and whose connection could pass for the other.
 */
static __always_inline bool ingress_syn_note(struct xdp_md *ctx, const struct scratch *scratch)
{
	const struct packet *packet = &scratch->packet;
	struct ingress_syn *note;
	struct slot_hash hash;
	__be32 buffer;
	const __be32 *seq = frame_pointer(ctx, packet->transport + offsetof(struct tcphdr, seq),
					  &buffer, sizeof(buffer));

	if (!seq)
		return true;
	hash = ingress_syn_hash(packet_wire_source(packet), packet->source_port, bpf_ntohl(*seq));
	note = array_lookup(&ingress_syns, hash.set);
	if (!note)
		return true;
	if (unlikely(note->tag == hash.tag) && note->at_ns + INGRESS_SYN_NS > scratch->tick_ns &&
	    (note->port != packet->port || note->destination.high != packet->destination.high ||
	     note->destination.low != packet->destination.low))
		return config.guards_observe;
	*note = (struct ingress_syn){ packet->destination, scratch->tick_ns, hash.tag,
				      packet->port };
	return true;
}

/*
 * For scratch->connection, whose handshake has just ended. Returns whether it came in through the
 * interface, and gives the packet the destination that it had there.
 */
__noinline int ingress_syn_claim(struct bpf_sock_ops *ops, struct scratch *scratch)
{
	__u64 handshake_ns = (READ_ONCE(ops->srtt_us) >> 3) * 1000ULL;
	const struct conn_key *it;
	struct ingress_syn *note;
	struct slot_hash hash;

	if (!scratch)
		return false;
	it = &scratch->connection;
	hash = ingress_syn_hash(it->source, it->source_port, READ_ONCE(ops->rcv_nxt) - 1);
	note = array_lookup(&ingress_syns, hash.set);
	if (!note)
		return false;
	if (note->tag == hash.tag) {
		scratch->packet.destination = note->destination;
		scratch->packet.port = note->port;
		note->tag = 0;
		return true;
	}
	/* In a flood a later SYN may have taken its place, which must not hide it from the limits.
	 */
	handshake_ns = handshake_ns ? handshake_ns + 2 * config.tick_ns : INGRESS_SYN_NS;
	return !it->netns && note->tag && note->at_ns + handshake_ns > scratch->tick_ns &&
	       (it->source.high != it->destination.high || it->source.low != it->destination.low);
}
