/* A packet that this side sends, to a struct packet. */
#pragma once

#include "bpf/parse/nat64.h"
#include "bpf/parse/parse.h"

/* A tag that the device is to add is not in the frame. Returns the type of what the rest hold. */
static __always_inline __be16 sent_parse_tags(struct __sk_buff *skb, __u32 *offset)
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
	if (ppp == bpf_htons(PPP_IPV4))
		return bpf_htons(ETH_P_IP);
	return ppp == bpf_htons(PPP_IPV6) ? bpf_htons(ETH_P_IPV6) : 0;
}

/* Fills in @reply as a packet that came back would be. False for a later fragment, or if not IP. */
__noinline int sent_parse(struct __sk_buff *skb, struct packet *reply)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip __attribute__((aligned(8)));
	__u32 offset;
	__be16 type = sent_parse_tags(skb, &offset), words[2];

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
