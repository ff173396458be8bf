/*
 * A firewall that gives each connection a random offset of sequence numbers, and forgets it at the
 * client's reset. It joins two network namespaces by a tun device in each, until it is killed.
 *
 *   renumber NAME INSIDE_NETNS OUTSIDE_NETNS
 */
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/util.h"

enum side {
	INSIDE,
	OUTSIDE,
};

struct flow {
	struct {
		__u8 address[16];
		__be16 port;
	} client;
	__u32 offset;
};

static void *flows;

static int flow_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(((struct flow *)NULL)->client));
}

static int tun_open(const char *name, const char *netns_path)
{
	struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI };
	int netns = open(netns_path, O_RDONLY), tun;

	if (netns < 0 || setns(netns, CLONE_NEWNET))
		err(EXIT_FAILURE, "%s", netns_path);
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	tun = open("/dev/net/tun", O_RDWR);
	if (tun < 0 || ioctl(tun, TUNSETIFF, &request))
		err(EXIT_FAILURE, "%s", name);
	return tun;
}

/* Returns its TCP header, or NULL, and names the client in @key. */
static struct tcphdr *segment_parse(void *packet, enum side from, struct flow *key)
{
	struct ip6_hdr *v6 = packet;
	struct ip *v4 = packet;
	struct tcphdr *tcp;

	if (v4->ip_v == 4 && v4->ip_p == IPPROTO_TCP) {
		tcp = packet + (size_t)v4->ip_hl * 4;
		memcpy(key->client.address, from == INSIDE ? &v4->ip_src : &v4->ip_dst, 4);
	} else if (v4->ip_v == 6 && v6->ip6_nxt == IPPROTO_TCP) {
		tcp = (void *)(v6 + 1);
		memcpy(key->client.address, from == INSIDE ? &v6->ip6_src : &v6->ip6_dst, 16);
	} else {
		return NULL;
	}
	key->client.port = from == INSIDE ? tcp->th_sport : tcp->th_dport;
	return tcp;
}

/* RFC 1624 keeps the checksum right. */
static void number_shift(struct tcphdr *tcp, __be32 *number, __u32 offset)
{
	__be32 shifted = htonl(ntohl(*number) + offset);
	__u64 sum = (__u64)(__u16)~tcp->th_sum + ~*number + shifted;

	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	tcp->th_sum = ~sum;
	*number = shifted;
}

/* Returns whether it goes on. SACK blocks are not shifted, so the clients must not ask for them. */
static bool renumber(void *packet, enum side from)
{
	struct flow key = {}, *flow, **found;
	struct tcphdr *tcp = segment_parse(packet, from, &key);

	if (!tcp)
		return true;
	found = tfind(&key, &flows, flow_compare);
	if (!found && from == INSIDE && tcp->th_flags & TH_SYN) {
		flow = must(malloc(sizeof(*flow)));
		*flow = (struct flow){ key.client, arc4random() };
		found = must(tsearch(flow, &flows, flow_compare));
	}
	if (!found)
		return false;
	flow = *found;
	if (from == INSIDE)
		number_shift(tcp, &tcp->th_seq, flow->offset);
	else if (tcp->th_flags & TH_ACK)
		number_shift(tcp, &tcp->th_ack, -flow->offset);
	if (from == INSIDE && tcp->th_flags & TH_RST) {
		tdelete(flow, &flows, flow_compare);
		free(flow);
	}
	return true;
}

int main(int argc, char **argv)
{
	static __u32 packet[IP_MAXPACKET / sizeof(__u32)];
	struct pollfd tuns[2];

	if (argc != 4)
		errx(2, "usage: renumber NAME INSIDE_NETNS OUTSIDE_NETNS");
	for (enum side side = INSIDE; side <= OUTSIDE; side++)
		tuns[side] = (struct pollfd){ tun_open(argv[1], argv[2 + side]), POLLIN };
	puts("ready");
	fflush(stdout);
	while (poll(tuns, ARRAY_SIZE(tuns), -1) > 0) {
		for (enum side from = INSIDE; from <= OUTSIDE; from++) {
			ssize_t size;

			if (!tuns[from].revents)
				continue;
			size = read(tuns[from].fd, packet, sizeof(packet));
			if (size < 0)
				err(EXIT_FAILURE, "read");
			/* The other device may not be up yet. */
			if (renumber(packet, from) && write(tuns[!from].fd, packet, size) < 0)
				warn("write");
		}
	}
	err(EXIT_FAILURE, "poll");
}
