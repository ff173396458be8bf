/* Floods, and the count of what the limiter lets through of each. */
#pragma once

#include <errno.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "stream.h"

#define ICMP_CHECKSUM 2
#define MAX_TCP_HEADER 60

/* The first two bytes of a flood's packets. The limiter does not read their DSCP. */
static __u16 flood_mark(const struct stream *flood)
{
	unsigned int traffic_class = (flood - streams + 1) << 2;

	return flood->to.family == AF_INET ? 0x4500 | traffic_class : 0x6000 | traffic_class << 4;
}

/* A packet socket sees what XDP has passed. It is never read: its statistics are the count. */
static void flood_open(struct stream *flood, int guarded_host, const char *interface)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, flood_mark(flood), 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };
	int tap = host_socket(guarded_host, AF_PACKET, SOCK_DGRAM, 0);
	struct sockaddr_ll device = { AF_PACKET, htons(ETH_P_ALL), (int)if_nametoindex(interface) };

	if (!device.sll_ifindex)
		err(EXIT_FAILURE, "%s", interface);
	checked(setsockopt(tap, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)), "filter");
	set_option(tap, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
	set_option(tap, SOL_SOCKET, SO_RCVBUF, 0);
	checked(bind(tap, (struct sockaddr *)&device, sizeof(device)), interface);
	flood->tap_fd = tap;
	flood->raw_fd = host_socket(flood->host, flood->to.family, SOCK_RAW, IPPROTO_RAW);
}

static void flood_count(struct stream *flood)
{
	struct tpacket_stats stats;
	socklen_t size = sizeof(stats);

	checked(getsockopt(flood->tap_fd, SOL_PACKET, PACKET_STATISTICS, &stats, &size), "tap");
	flood->arrived += stats.tp_packets;
}

static __u32 sum_words(const __u8 *bytes, size_t size)
{
	__u32 sum = 0;

	for (size_t i = 0; i < size; i++)
		sum += i % 2 ? bytes[i] : bytes[i] << 8;
	return sum;
}

static void checksum_store(__u8 *field, __u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	sum = ~(sum + (sum >> 16));
	field[0] = sum >> 8;
	field[1] = sum;
}

/* Writes all that follows the IP header, and returns its size. */
static size_t transport_fill(const struct stream *flood, __u8 *start, __u32 sender,
			     __u32 address_sum)
{
	size_t size = range_pick(flood->size, random_word()), check = ICMP_CHECKSUM;
	__be16 source = htons(range_pick(flood->source_port, scatter(sender)));
	__be16 port = htons(range_pick(flood->port, random_word()));

	if (flood->protocol == IPPROTO_TCP) {
		__u8 flags = range_pick(flood->tcp_flags, random_word());
		size_t header = sizeof(struct tcphdr);
		struct tcphdr tcp = { .th_sport = source,
				      .th_dport = port,
				      .th_seq = random_word(),
				      .th_ack = flags & TH_ACK ? random_word() : 0,
				      .th_flags = flags,
				      .th_win = htons(64240) };

		if (flood->again_s)
			tcp.th_seq = scatter(~sender);
		if (flood->tcp_options)
			header += payload_fill(start + header, flood->tcp_options, 0);
		tcp.th_off = header / 4;
		size = header + payload_fill(start + header, flood->head, size);
		memcpy(start, &tcp, sizeof(tcp));
		check = offsetof(struct tcphdr, th_sum);
	} else if (flood->protocol == IPPROTO_UDP) {
		struct udphdr udp = { .uh_sport = source, .uh_dport = port };

		size = sizeof(udp) + payload_fill(start + sizeof(udp), flood->head, size);
		udp.uh_ulen = htons(size);
		memcpy(start, &udp, sizeof(udp));
		check = offsetof(struct udphdr, uh_sum);
	} else {
		size = payload_fill(start, flood->head, size);
		if (flood->protocol != IPPROTO_ICMP && flood->protocol != IPPROTO_ICMPV6)
			return size;
	}
	if (flood->protocol == IPPROTO_ICMP)
		checksum_store(start + check, sum_words(start, size));
	else
		checksum_store(start + check,
			       address_sum + flood->protocol + size + sum_words(start, size));
	return size;
}

static void flood_turn(struct stream *flood)
{
	static __u8 body[MAX_TCP_HEADER + MAX_PAYLOAD];
	__u32 sender = sender_next(flood);
	union peer from = network_pick(&flood->from, sender, !flood->impostor, 0);
	union peer to = network_pick(&flood->to, random_word(), false, 0);
	size_t width = address_size(flood->to.family);
	size_t size = transport_fill(flood, body, sender,
				     sum_words(address_bytes(&from), width) +
					     sum_words(address_bytes(&to), width));
	__u8 ttl = range_pick(flood->ttl, random_word());
	struct ip v4 = { .ip_v = 4,
			 .ip_hl = sizeof(v4) / 4,
			 .ip_tos = flood_mark(flood),
			 .ip_id = random_word(),
			 .ip_off = htons(flood->fragment),
			 .ip_ttl = ttl,
			 .ip_p = flood->protocol,
			 .ip_src = from.v4.sin_addr,
			 .ip_dst = to.v4.sin_addr };
	struct ip6_hdr v6 = { { { htonl(flood_mark(flood) << 16), htons(size), flood->protocol,
				  ttl } },
			      from.v6.sin6_addr,
			      to.v6.sin6_addr };
	struct iovec parts[] = { { &v4, sizeof(v4) }, { body, size } };
	struct msghdr message = { &to, sizeof(to), parts, ARRAY_SIZE(parts) };

	if (flood->to.family == AF_INET6)
		parts[0] = (struct iovec){ &v6, sizeof(v6) };
	if (sendmsg(flood->raw_fd, &message, 0) >= 0)
		flood->sent++;
	else if (errno != ENOBUFS && errno != EAGAIN)
		err(EXIT_FAILURE, "a flood's packet");
}
