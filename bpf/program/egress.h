/*
 * The tc filter on egress, which notes what this side sends and changes no packet. Each packet is
 * described as its reply would be.
 */
#pragma once

#include "bpf/flow/answers.h"
#include "bpf/flow/sent.h"
#include "bpf/lib/clock.h"
#include "bpf/parse/icmp.h"
#include "bpf/parse/sent.h"
#include "bpf/proof/cookie.h"

#define EGRESS_TRIES 3

static __always_inline enum noted egress_note_flow(struct __sk_buff *skb, struct packet *reply)
{
	enum noted noted = NOTED_RACED;
	struct sent sent = { .sum = flow_key(reply),
			     .now = flow_time(reply->now_ns),
			     .protocol = reply->protocol };

	if (reply->protocol == IPPROTO_TCP) {
		struct tcphdr buffer;
		const struct tcphdr *tcp =
			skb_pointer(skb, reply->transport, &buffer, sizeof(buffer));

		if (!tcp)
			return NOTED_NOTHING;
		sent.seq = bpf_ntohl(tcp->seq);
		sent.tcp_flags = tcp_flags_of(tcp);
		sent.has_data = reply->end > reply->transport + tcp->doff * 4;
	}
	for (int try = 0; try < EGRESS_TRIES && noted == NOTED_RACED; try++)
		noted = flow_note_sent(&sent);
	if (sent.tcp_flags & TCP_F_SYN && sent.tcp_flags & TCP_F_ACK) {
		service_note_answer(reply);
		if (uses(FEATURE_COOKIES))
			cookie_note_syn_ack(skb, reply);
	} else if (reply->protocol == IPPROTO_UDP && noted == NOTED_NEWS) {
		answer_note(reply);
	}
	return noted;
}

__noinline int egress_note_rejection(struct __sk_buff *skb, const struct packet *reply)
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
	quoted.now_ns = reply->now_ns;
	return rejection_note(&quoted);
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
	struct packet reply = { .now_ns = now_ns };

	if (READ_ONCE(sync->egress_ns) != now_ns)
		sync->egress_ns = now_ns;
	if (READ_ONCE(sync->unanswered_ns))
		sync->unanswered_ns = 0;
	if (!sent_parse(skb, &reply))
		return;
	if (is_icmp(&reply))
		kind = egress_icmp_kind(skb, &reply);
	if (kind == ICMP_KIND_REQUEST && flow_is_tracked(&reply) &&
	    likely(egress_note_flow(skb, &reply) == NOTED_SAME))
		return;
	/* Link upkeep leaves by this interface wherever the answers go. */
	if (kind != ICMP_KIND_OTHER && !source_is_multicast(&reply))
		note_keep(NOTES_OF_DESTINATIONS, address_key(&reply), ADDRESS_HOLD_NS, now_ns);
	if (kind == ICMP_KIND_REJECTION && uses(FEATURE_ADAPTIVE))
		egress_note_rejection(skb, &reply);
}
