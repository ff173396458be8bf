/* A packet that this side sends, to a struct packet. */
#pragma once

#include "bpf/parse/nat64.h"
#include "bpf/parse/parse.h"

/* Like skb_header_pointer(). */
static __always_inline const void *skb_pointer(struct __sk_buff *skb, __u32 offset, void *buffer,
					       __u32 size)
{
	void *start = (void *)(long)READ_ONCE(skb->data);

	start = opaque(start + bounded(offset, MAX_DIRECT_OFFSET));
	if (likely(offset < MAX_DIRECT_OFFSET &&
		   start + size <= (void *)(long)READ_ONCE(skb->data_end)))
		return start;
	return bpf_skb_load_bytes(skb, offset, buffer, size) ? NULL : buffer;
}

/* 0 if the packet ends before it. */
static __always_inline __be16 skb_read_be16(struct __sk_buff *skb, __u32 offset)
{
	__be16 buffer;
	const __be16 *number = skb_pointer(skb, offset, &buffer, sizeof(buffer));

	return number ? *number : 0;
}

/* Sets reply->network, and returns the type of what is there. A tag to be added is not seen. */
__noinline int sent_parse_tags(struct __sk_buff *skb, struct packet *reply)
{
	__be16 type = 0, ppp;

	if (!reply)
		return 0;
	for (int i = 0; i <= MAX_VLAN_TAGS; i++) {
		type = skb_read_be16(skb, reply->network - sizeof(type));
		if (!is_vlan(type))
			break;
		reply->network += VLAN_TAG_BYTES;
	}
	if (type != bpf_htons(ETH_P_PPP_SES))
		return type;
	ppp = skb_read_be16(skb, reply->network + PPPOE_BYTES);
	reply->network += PPPOE_BYTES + sizeof(ppp);
	if (ppp == bpf_htons(PPP_IPV4))
		return bpf_htons(ETH_P_IP);
	return ppp == bpf_htons(PPP_IPV6) ? bpf_htons(ETH_P_IPV6) : 0;
}

static __always_inline __be16 sent_parse_link(struct __sk_buff *skb, struct packet *reply)
{
	__be16 type;

	if (device_is_raw_ip(skb->ifindex))
		return skb->protocol;
	reply->network = ETH_HLEN;
	type = skb_read_be16(skb, offsetof(struct ethhdr, h_proto));
	if (likely(type == bpf_htons(ETH_P_IP) || type == bpf_htons(ETH_P_IPV6)))
		return type;
	return sent_parse_tags(skb, reply);
}

static __always_inline bool sent_parse_ipv4(struct __sk_buff *skb, struct packet *reply)
{
	struct iphdr buffer;
	const struct iphdr *ip = skb_pointer(skb, reply->network, &buffer, sizeof(buffer));

	if (!ip || ip->frag_off & bpf_htons(IPV4_OFFSET))
		return false;
	reply->source.high = (__u64)bpf_ntohl(ip->daddr) << 32;
	reply->destination.high = (__u64)bpf_ntohl(ip->saddr) << 32;
	reply->protocol = ip->protocol;
	reply->transport = reply->network + ip->ihl * 4;
	reply->end = reply->network + bpf_ntohs(ip->tot_len);
	return true;
}

static __always_inline bool sent_parse_ipv6(struct __sk_buff *skb, struct packet *reply)
{
	struct ipv6hdr buffer __attribute__((aligned(8)));
	const struct ipv6hdr *ip = skb_pointer(skb, reply->network, &buffer, sizeof(buffer));
	__be16 fragment[2];

	if (!ip)
		return false;
	reply->source = address_from_ipv6(&ip->daddr);
	reply->destination = address_from_ipv6(&ip->saddr);
	reply->flags = PKT_F_IPV6;
	reply->protocol = ip->nexthdr;
	reply->transport = reply->network + sizeof(*ip);
	reply->end = reply->transport + bpf_ntohs(ip->payload_len);
	if (nat64_applies(reply))
		nat64_unwrap(reply);
	if (unlikely(reply->protocol == IPPROTO_FRAGMENT)) {
		if (bpf_skb_load_bytes(skb, reply->transport, fragment, sizeof(fragment)) ||
		    fragment[1] & bpf_htons(IPV6_OFFSET))
			return false;
		reply->protocol = bpf_ntohs(fragment[0]) >> 8;
		reply->transport += 8;
	}
	return !is_extension(reply->protocol);
}

/* Fills in @reply as a packet that came back would be. False for a later fragment, or if not IP. */
__noinline int sent_parse(struct __sk_buff *skb, struct packet *reply)
{
	const __be16 *ports;
	__be16 type, buffer[2];

	if (!reply)
		return false;
	type = sent_parse_link(skb, reply);
	if (type == bpf_htons(ETH_P_IP)) {
		if (!sent_parse_ipv4(skb, reply))
			return false;
	} else if (type != bpf_htons(ETH_P_IPV6) || !sent_parse_ipv6(skb, reply)) {
		return false;
	}
	if (!has_ports(reply->protocol))
		return true;
	ports = skb_pointer(skb, reply->transport, buffer, sizeof(buffer));
	if (!ports)
		return false;
	reply->port = bpf_ntohs(ports[0]);
	reply->source_port = bpf_ntohs(ports[1]);
	reply->flags |= PKT_F_PORTS;
	return true;
}
