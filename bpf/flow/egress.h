/* Noting, at tc's egress, the flows on which this side sends. Nothing here changes a packet. */
#pragma once

#include "bpf/flow/answers.h"
#include "bpf/lib/time.h"
#include "bpf/parse/icmp.h"
#include "bpf/parse/nat64.h"

#define EGRESS_TRIES 3

/* A tag that the device is to add is not in the frame. Returns the type of what the rest hold. */
static __always_inline __be16 egress_parse_tags(struct __sk_buff *skb, __u32 *offset)
{
	__be16 type = 0, ppp = 0;

	if (device_is_raw_ip(skb->ifindex)) {
		*offset = 0;
		return skb->protocol;
	}
	*offset = ETH_HLEN;
	for (int i = 0; i <= MAX_VLAN_TAGS; i++) {
		bpf_skb_load_bytes(skb, *offset - sizeof(type), &type, sizeof(type));
		if (!is_vlan(type))
			break;
		*offset += VLAN_TAG_BYTES;
	}
	if (type != bpf_htons(ETH_P_PPP_SES))
		return type;
	bpf_skb_load_bytes(skb, *offset + PPPOE_BYTES, &ppp, sizeof(ppp));
	*offset += PPPOE_BYTES + sizeof(ppp);
	return ppp == bpf_htons(PPP_IPV4)   ? bpf_htons(ETH_P_IP)
	       : ppp == bpf_htons(PPP_IPV6) ? bpf_htons(ETH_P_IPV6)
					    : 0;
}

/* Fills in @reply as a packet that came back would be. False for a later fragment, or if not IP. */
__noinline int egress_parse(struct __sk_buff *skb, struct packet *reply)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip __attribute__((aligned(8)));
	__u32 offset;
	__be16 type = egress_parse_tags(skb, &offset), words[2];

	if (!reply)
		return false;
	if (type == bpf_htons(ETH_P_IP)) {
		if (bpf_skb_load_bytes(skb, offset, &ip.v4, sizeof(ip.v4)) ||
		    ip.v4.frag_off & bpf_htons(IPV4_OFFSET))
			return false;
		reply->source.high = (__u64)bpf_ntohl(ip.v4.daddr) << 32;
		reply->destination.high = (__u64)bpf_ntohl(ip.v4.saddr) << 32;
		reply->protocol = ip.v4.protocol;
		reply->transport = offset + ip.v4.ihl * 4;
		reply->end = offset + bpf_ntohs(ip.v4.tot_len);
	} else {
		if (type != bpf_htons(ETH_P_IPV6) ||
		    bpf_skb_load_bytes(skb, offset, &ip.v6, sizeof(ip.v6)))
			return false;
		reply->source = address_from_ipv6(&ip.v6.daddr);
		reply->destination = address_from_ipv6(&ip.v6.saddr);
		reply->flags = PKT_F_IPV6;
		reply->protocol = ip.v6.nexthdr;
		reply->transport = offset + sizeof(ip.v6);
		reply->end = reply->transport + bpf_ntohs(ip.v6.payload_len);
		if (nat64_applies(reply))
			nat64_unwrap(reply);
	}
	if (reply->protocol == IPPROTO_FRAGMENT) {
		if (bpf_skb_load_bytes(skb, reply->transport, words, sizeof(words)) ||
		    words[1] & bpf_htons(IPV6_OFFSET))
			return false;
		reply->protocol = bpf_ntohs(words[0]) >> 8;
		reply->transport += 8;
	}
	if (!has_ports(reply->protocol))
		return !is_extension(reply->protocol) || !packet_came_as_ipv6(reply);
	if (bpf_skb_load_bytes(skb, reply->transport, words, sizeof(words)))
		return false;
	reply->port = bpf_ntohs(words[0]);
	reply->source_port = bpf_ntohs(words[1]);
	reply->flags |= PKT_F_PORTS;
	return true;
}

struct sent {
	__u64 sum;
	__u32 now;
	__u32 seq;
	__u8 protocol;
	__u8 tcp_flags;
	bool has_data;
};

/*
 * A forger can make this side send a SYN-ACK, a reset, or a bare ACK during a handshake, and none
 * of those opens a flow. Any other segment shows a connection, perhaps one older than the program.
 */
static __always_inline __u64 segment_sent(const struct sent *sent, union flow_word old)
{
	enum flow_state state = flow_state(old, sent->now);
	__u8 flags = sent->tcp_flags;

	/* The answer that was missing has come, and the flow is judged by that alone. */
	if (flow_is_one_way(state)) {
		old.word = 0;
		state = FLOW_NONE;
	}
	if (flags & TCP_F_SYN) {
		if (state >= FLOW_OPEN && old.value == sent->seq + 1)
			return old.word;
		return flow_word(flags & TCP_F_ACK ? FLOW_SYN_ACK_SENT : FLOW_SYN_SENT, sent->now,
				 sent->seq + 1);
	}
	if (flags & TCP_F_RST ? state < FLOW_OPEN || state == FLOW_CLOSING
			      : state && state < FLOW_OPEN && !sent->has_data)
		return old.word;
	return flow_word(flags & (TCP_F_FIN | TCP_F_RST) || state == FLOW_CLOSING ? FLOW_CLOSING
										  : FLOW_OPEN,
			 sent->now, old.value);
}

static __always_inline __u64 datagram_sent(const struct sent *sent, union flow_word old)
{
	__u32 first = flow_state(old, sent->now) ? old.value : sent->now;

	return flow_word(sent->now - first >= STREAM_AFTER_S ? FLOW_STREAM : FLOW_DATAGRAM,
			 sent->now, first);
}

enum noted {
	NOTED_RACED,
	NOTED_NOTHING, /* it opens no flow */
	NOTED_SAME,
	NOTED_NEWS, /* which a flow has about once a second */
};

/* Most packets find the word as they would leave it, and write nothing. */
__noinline int flow_note_sent(const struct sent *sent)
{
	union flow_word old;
	__u64 next;

	if (!sent)
		return NOTED_NOTHING;
	old = word_read(flow_hash(sent->sum));
	next = sent->protocol == IPPROTO_TCP ? segment_sent(sent, old) : datagram_sent(sent, old);
	if (next == old.word)
		return old.time == sent->now ? NOTED_SAME : NOTED_NOTHING;
	return flow_write(sent->sum, old.word, next, sent->now) ? NOTED_NEWS : NOTED_RACED;
}

static __always_inline enum noted egress_note_flow(struct __sk_buff *skb,
						   const struct packet *reply, __u64 now_ns)
{
	enum noted noted = NOTED_RACED;
	struct tcphdr tcp = {};
	struct sent sent;

	if (reply->protocol == IPPROTO_TCP &&
	    bpf_skb_load_bytes(skb, reply->transport, &tcp, sizeof(tcp)))
		return NOTED_NOTHING;
	sent = (struct sent){ flow_key(reply),	  flow_time(now_ns),
			      bpf_ntohl(tcp.seq), reply->protocol,
			      tcp_flags_of(&tcp), reply->end > reply->transport + tcp.doff * 4 };
	for (int try = 0; try < EGRESS_TRIES && noted == NOTED_RACED; try++)
		noted = flow_note_sent(&sent);
	if (tcp.syn && tcp.ack)
		service_note_answer(reply, now_ns);
	else if (reply->protocol == IPPROTO_UDP && noted == NOTED_NEWS)
		answer_note(reply, now_ns);
	return noted;
}

__noinline int egress_note_rejection(struct __sk_buff *skb, const struct packet *reply,
				     __u64 now_ns)
{
	struct icmp_error error = {};
	struct packet quoted = {};
	bool ipv6;

	if (!reply)
		return 0;
	ipv6 = reply->protocol == IPPROTO_ICMPV6;
	if (ipv6 ? bpf_skb_load_bytes(skb, reply->transport, &error, ICMP_ERROR_BYTES(v6))
		 : bpf_skb_load_bytes(skb, reply->transport, &error, ICMP_ERROR_BYTES(v4)))
		return 0;
	quote_parse(&error, ipv6, &quoted);
	return rejection_note(&quoted, now_ns);
}

static __always_inline enum icmp_kind egress_icmp_kind(struct __sk_buff *skb,
						       const struct packet *reply)
{
	__u8 icmp[2];

	if (bpf_skb_load_bytes(skb, reply->transport, icmp, sizeof(icmp)))
		return ICMP_KIND_OTHER;
	return icmp_kind(reply->protocol, icmp[0], icmp[1]);
}

static __always_inline bool source_is_multicast(const struct packet *packet)
{
	return packet->source.high >> 56 >= (packet_is(packet, PKT_F_IPV6) ? 0xff : 224);
}

static __always_inline void egress_note(struct __sk_buff *skb)
{
	__u64 now_ns = config.simulated ? time_read_ns() : bpf_ktime_get_coarse_ns();
	struct sync_state *sync = map_value(sync_state);
	enum icmp_kind kind = ICMP_KIND_REQUEST; /* as is any packet but ICMP */
	struct packet reply = {};

	if (READ_ONCE(sync->egress_ns) != now_ns)
		sync->egress_ns = now_ns;
	if (READ_ONCE(sync->unanswered_ns))
		sync->unanswered_ns = 0;
	if (!egress_parse(skb, &reply))
		return;
	if (is_icmp(&reply))
		kind = egress_icmp_kind(skb, &reply);
	if (kind == ICMP_KIND_REQUEST && flow_is_tracked(&reply) &&
	    likely(egress_note_flow(skb, &reply, now_ns) == NOTED_SAME))
		return;
	/* Link upkeep leaves by this interface wherever the answers go. */
	if (kind != ICMP_KIND_OTHER && !source_is_multicast(&reply))
		note_keep(NOTES_OF_DESTINATIONS, address_key(&reply), ADDRESS_HOLD_NS, now_ns);
	if (kind == ICMP_KIND_REJECTION && uses(FEATURE_ADAPTIVE))
		egress_note_rejection(skb, &reply, now_ns);
}
