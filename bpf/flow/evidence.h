/* What shows that a packet can be refused at no cost to an honest client. */
#pragma once

#include "bpf/flow/standing.h"

#define DNS_HEADER_BYTES 12
#define DNS_RESPONSE_OR_OPCODE 0xf800
/* A stream has a packet at least this often, and a client has sent its Initial again by then. */
#define SENDER_REPEAT_MS 10000
/* A port that gets packets this close together is in use, whoever sends them. */
#define SERVICE_REPEAT_MS 25
/* The survey may take so long to learn of a new tunnel. */
#define SURVEY_LAG_S 2

/* Whether @key was seen in the last @within_ms. Its word has the lowest rank in `flows`. */
__noinline int key_repeats(__u64 key, __u32 within_ms, __u64 now_ns)
{
	__u32 now = flow_time(now_ns), now_ms = now_ns >> 20;
	union flow_word word = flow_read(key);

	if (word.value != now_ms)
		flow_write(key, word.word, flow_word(FLOW_CLOSING, now, now_ms), now);
	return flow_state(word, now) && (__s32)(now_ms - word.value) <= (__s32)within_ms;
}

/* Whether @key was first seen a moment ago. */
__noinline int key_is_new(__u64 key, __u64 now_ns)
{
	union flow_word word = flow_read(key);
	__u32 now = flow_time(now_ns);

	if (flow_state(word, now))
		return word_age(word, now) <= SURVEY_LAG_S;
	flow_write(key, word.word, flow_word(FLOW_CLOSING, now, 0), now);
	return false;
}

/* The services that are used to reflect floods. Between two of a kind, either may be the client. */
static __always_inline bool is_reflection(const struct packet *packet)
{
	switch (packet->source_port) {
	case 17:    /* QOTD */
	case 19:    /* CharGen */
	case 53:    /* DNS */
	case 111:   /* portmap */
	case 123:   /* NTP */
	case 137:   /* NetBIOS */
	case 389:   /* CLDAP */
	case 1900:  /* SSDP */
	case 3702:  /* WS-Discovery */
	case 5353:  /* mDNS */
	case 11211: /* memcached */
		return packet->port != packet->source_port;
	case 161: /* SNMP, whose agents also send traps: to port 162, or 1162 and the like */
		return packet->port % 1000 != 162;
	}
	return false;
}

/* One question, and no answer or authority, as bpf/action/truncate.h requires. */
static __always_inline bool is_dns_query(struct xdp_md *ctx, const struct packet *packet)
{
	__u32 start = packet->transport + sizeof(struct udphdr);
	__be16 buffer[DNS_HEADER_BYTES / 2];
	const __be16 *header;

	if (packet->port != DNS_PORT || packet->end <= start + sizeof(buffer))
		return false;
	header = frame_pointer(ctx, start, buffer, sizeof(buffer));
	return header && !(header[1] & bpf_htons(DNS_RESPONSE_OR_OPCODE)) &&
	       header[2] == bpf_htons(1) && !header[3] && !header[4];
}

/*
 * We cannot see the sockets of another host, only its errors. A one-way stream to that host gets
 * no answer either, so whatever repeats is spared.
 */
__noinline int forwarded_is_rejected(const struct packet *packet)
{
	bool is_in_use;

	if (!packet || packet_is(packet, PKT_F_LOCAL) || !network_rejects(packet) ||
	    service_answers_until(packet) > packet->now_ns)
		return false;
	is_in_use = !service_was_rejected(packet) &&
		    key_repeats(key_of(KEY_SERVICE, service_sum(packet)), SERVICE_REPEAT_MS,
				packet->now_ns);
	return !key_repeats(sender_key(packet), SENDER_REPEAT_MS, packet->now_ns) && !is_in_use;
}

/* For a datagram that is no query and no reflection. */
static __always_inline enum evidence datagram_evidence(struct xdp_md *ctx,
						       const struct packet *packet)
{
	if (!packet_is(packet, PKT_F_UNSEEN) && sender_is_ignored(packet))
		return EVIDENCE_IGNORED;
	if (forwarded_is_rejected(packet))
		return EVIDENCE_REJECTED;
	if (!packet_is(packet, PKT_F_UNSEEN) &&
	    packet->end >= packet->transport + QUIC_MIN_DATAGRAM && is_quic_initial(ctx, packet) &&
	    !sender_was_served(packet) &&
	    !key_repeats(key_of(KEY_INITIAL, flow_sum(packet)), SENDER_REPEAT_MS, packet->now_ns))
		return EVIDENCE_UNREPEATED;
	return EVIDENCE_NONE;
}

/* For a protocol with no ports, such as a tunnel's. Its real peers send more than once. */
static __always_inline enum evidence tunnel_evidence(const struct packet *packet)
{
	if (packet_is(packet, PKT_F_UNSEEN))
		return forwarded_is_rejected(packet) ? EVIDENCE_REJECTED : EVIDENCE_NONE;
	return key_repeats(sender_key(packet), SENDER_REPEAT_MS, packet->now_ns) ? EVIDENCE_NONE
										 : EVIDENCE_UNASKED;
}

/* No lookup finds a tunnel, so a sender that comes back has until the next survey. */
static __always_inline enum evidence closed_evidence(const struct packet *packet)
{
	if (!packet_is(packet, PKT_F_PORTS | PKT_F_PORTLESS) &&
	    key_is_new(key_of(KEY_NEW_PEER, flow_address_sum(packet)), packet->now_ns))
		return EVIDENCE_NONE;
	return EVIDENCE_CLOSED;
}

static __always_inline enum evidence icmp_evidence(struct xdp_md *ctx, const struct packet *packet)
{
	if (packet_is(packet, PKT_F_UNSEEN) || packet_icmp_kind(ctx, packet) < ICMP_KIND_REPLY)
		return EVIDENCE_NONE;
	/* Another host may be pinging a peer through another router. */
	if (!packet_is(packet, PKT_F_LOCAL) &&
	    key_repeats(sender_key(packet), SENDER_REPEAT_MS, packet->now_ns))
		return EVIDENCE_NONE;
	return EVIDENCE_UNASKED;
}

/* The kinds that rest on a sender's history, which they add to. */
__noinline int remembered_evidence(struct xdp_md *ctx, const struct packet *packet)
{
	if (!packet)
		return EVIDENCE_NONE;
	if (packet_is(packet, PKT_F_CLOSED))
		return closed_evidence(packet);
	if (packet_is(packet, PKT_F_PORTLESS)) {
		if (packet_is(packet, PKT_F_UNSEEN) || !fragment_is_orphan(packet))
			return EVIDENCE_NONE;
		return EVIDENCE_UNASKED;
	}
	if (packet->protocol == IPPROTO_UDP)
		return datagram_evidence(ctx, packet);
	if (is_icmp(packet))
		return icmp_evidence(ctx, packet);
	return packet_is(packet, PKT_F_PORTS) ? EVIDENCE_NONE : tunnel_evidence(packet);
}

static __always_inline enum evidence packet_evidence(struct xdp_md *ctx, struct packet *packet)
{
	bool is_unseen = packet_is(packet, PKT_F_UNSEEN);

	if (!uses(FEATURE_FLOWS) || !packet_is(packet, PKT_F_JUDGED) || packet_is_in_flow(packet))
		return EVIDENCE_NONE;
	if (likely(packet_is(packet, PKT_F_PORTS))) {
		if (packet_is(packet, PKT_F_CLOSED))
			return EVIDENCE_CLOSED;
		if (packet_is_syn(packet))
			return EVIDENCE_VERIFIABLE;
		if (packet->protocol == IPPROTO_TCP)
			return is_unseen ? EVIDENCE_NONE : EVIDENCE_UNASKED;
		if (packet->protocol == IPPROTO_UDP && is_dns_query(ctx, packet))
			return EVIDENCE_VERIFIABLE;
		if (packet->protocol == IPPROTO_UDP && !is_unseen && is_reflection(packet))
			return EVIDENCE_UNASKED;
	}
	/* Only once for each packet, or it would seem to repeat. */
	if (!packet_is(packet, PKT_F_EVIDENCE))
		packet->evidence = remembered_evidence(ctx, packet);
	packet->flags |= PKT_F_EVIDENCE;
	return packet->evidence;
}
