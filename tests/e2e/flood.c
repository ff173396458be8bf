/* Sends frames to the harness's server, for a bounded time, faster than Python can. */
#include <arpa/inet.h>
#include <err.h>
#include <getopt.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/ip.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/util.h"
#include "tests/bench/traffic.h"

#define BATCH 32
#define MAX_SECONDS 900
#define SMALL_BYTES 64
#define LARGE_BYTES (ETH_HLEN + 20 + 480)
/* By which a drill tells the flood from honest packets. */
#define FLOOD_TTL 249
#define USAGE                                                                                 \
	"usage: flood IF --seconds S [--rate N] [--source ADDRESS] [--sources N] [--random] " \
	"[--port N] [--syn | --ack | --query | --reflected] [--again N] [--skip N]"

enum kind {
	KIND_UDP,
	KIND_SYN = 's',
	KIND_ACK = 'a',	      /* and RST */
	KIND_QUERY = 'q',     /* for a random name under example.org */
	KIND_REFLECTED = 'f', /* large answers to random ports, and their fragments */
};

struct __attribute__((packed, aligned(2))) frame {
	struct ethhdr eth;
	struct iphdr ip;
	union {
		struct tcphdr tcp;
		struct __attribute__((packed)) {
			struct udphdr udp; /* with no checksum */
			char payload[LARGE_BYTES - ETH_HLEN - 28];
		};
	};
};

struct plan {
	double seconds, rate;
	__u32 source;
	__u32 sources; /* from that one on */
	__u64 skip;  /* frames, to go on where an earlier flood stopped and not repeat its flows */
	__u64 again; /* each frame is sent a second time, so many frames later */
	__u16 port;
	enum kind kind;
	bool random; /* sources and ports, in place of consecutive ones */
};

static __u16 checksum(__u32 sum, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i += 2)
		sum += ((const __u8 *)bytes)[i] << 8 | ((const __u8 *)bytes)[i + 1];
	sum = (sum & 0xffff) + (sum >> 16);
	return htons(~(sum + (sum >> 16)));
}

/* Each of these returns the length of the IP packet's payload. */
static size_t fill_tcp(struct frame *frame, const struct plan *plan, __u32 n)
{
	bool syn = plan->kind == KIND_SYN;

	frame->ip.protocol = IPPROTO_TCP;
	frame->tcp = (struct tcphdr){ .source = frame->tcp.source,
				      .dest = frame->tcp.dest,
				      .seq = scatter(n ^ 0x5a5a5a5a),
				      .ack_seq = syn ? 0 : scatter(n ^ 0x3c3c3c3c),
				      .doff = 5,
				      .syn = syn,
				      .ack = !syn && n % 4,
				      .rst = !syn && n % 4 < 2,
				      .window = htons(64240) };
	/* The addresses, which TCP's checksum covers, lie just before its header. */
	frame->tcp.check =
		checksum(IPPROTO_TCP + sizeof(frame->tcp),
			 (__u8 *)frame + offsetof(struct frame, ip.saddr), 8 + sizeof(frame->tcp));
	return sizeof(frame->tcp);
}

static size_t fill_udp(struct frame *frame, const struct plan *plan, __u32 n)
{
	static const char query[] = "ID\0\0\0\1\0\0\0\0\0\0\7abcdefg\7example\3org\0\0\1\0\1";
	size_t size = SMALL_BYTES - offsetof(struct frame, udp);

	frame->ip.protocol = IPPROTO_UDP;
	if (plan->kind == KIND_QUERY) {
		memcpy(frame->payload, query, sizeof(query));
		for (int i = 0; i < 7; i++)
			frame->payload[13 + i] = (char)('a' + (scatter(n) >> 4 * i & 15));
		size = sizeof(frame->udp) + sizeof(query) - 1;
	} else if (plan->kind == KIND_REFLECTED) {
		frame->udp.dest = frame->udp.source;
		frame->udp.source = htons(n % 2 ? 123 : 53);
		frame->ip.id = scatter(n);
		/* A whole packet, a first fragment, and a later one. */
		frame->ip.frag_off = htons(n % 3 == 0 ? 0 : n % 3 == 1 ? 0x2000 : 185);
		size = LARGE_BYTES - offsetof(struct frame, udp);
	}
	frame->udp.len = htons(size);
	return size;
}

/* Returns its length. */
static size_t frame_fill(struct frame *frame, const struct plan *plan, __u64 n)
{
	__u64 pick;
	size_t size;

	if (plan->again)
		n = n / 2 - n % 2 * plan->again / 2;
	pick = plan->random ? scatter(n) : n;
	frame->eth = (struct ethhdr){ { 2, 0, 0, 0, 0, 1 }, { 2, 0, 0, 0, 0, 2 }, htons(ETH_P_IP) };
	frame->ip = (struct iphdr){
		.version = 4,
		.ihl = 5,
		.ttl = FLOOD_TTL,
		.saddr = htonl(ntohl(plan->source) + pick % MAX(plan->sources, 1)),
		.daddr = htonl(0xc0000201),
	};
	frame->udp = (struct udphdr){ htons(1024 + (plan->random ? scatter(~n) : n) % 60000),
				      htons(plan->port) };
	size = plan->kind == KIND_SYN || plan->kind == KIND_ACK ? fill_tcp(frame, plan, n)
								: fill_udp(frame, plan, n);
	frame->ip.tot_len = htons(sizeof(frame->ip) + size);
	frame->ip.check = checksum(0, (__u8 *)frame + ETH_HLEN, sizeof(frame->ip));
	return MAX(SMALL_BYTES, offsetof(struct frame, udp) + size);
}

static __u64 flood(int sock, const struct plan *plan)
{
	__u64 start_ns = time_ns(CLOCK_MONOTONIC), sent = 0;
	struct mmsghdr messages[BATCH] = {};
	static struct frame frames[BATCH];
	struct iovec parts[BATCH];
	double elapsed;

	while ((elapsed = (double)(time_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_S) <
	       plan->seconds) {
		int count =
			plan->rate ? (int)MIN(BATCH, elapsed * plan->rate - (double)sent) : BATCH;

		if (count <= 0)
			usleep(50);
		for (int i = 0; i < count; i++) {
			parts[i] = (struct iovec){ &frames[i], frame_fill(&frames[i], plan,
									  plan->skip + sent + i) };
			messages[i].msg_hdr =
				(struct msghdr){ .msg_iov = &parts[i], .msg_iovlen = 1 };
		}
		count = count > 0 ? sendmmsg(sock, messages, count, 0) : 0;
		sent += MAX(count, 0);
	}
	return sent;
}

int main(int argc, char **argv)
{
	static const struct option options[] = { { "seconds", 1, NULL, 't' },
						 { "rate", 1, NULL, 'r' },
						 { "sources", 1, NULL, 'n' },
						 { "source", 1, NULL, 'o' },
						 { "random", 0, NULL, 'x' },
						 { "port", 1, NULL, 'p' },
						 { "syn", 0, NULL, KIND_SYN },
						 { "ack", 0, NULL, KIND_ACK },
						 { "query", 0, NULL, KIND_QUERY },
						 { "reflected", 0, NULL, KIND_REFLECTED },
						 { "again", 1, NULL, 'g' },
						 { "skip", 1, NULL, 'k' },
						 {} };
	struct plan plan = { .port = 9000 };
	int option, sock = socket(AF_PACKET, SOCK_RAW, 0);
	struct sockaddr_ll device = { AF_PACKET };

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		double value = optarg ? strtod(optarg, NULL) : 0;

		plan.seconds = option == 't' ? value : plan.seconds;
		plan.rate = option == 'r' ? value : plan.rate;
		plan.sources = option == 'n' ? (__u32)value : plan.sources;
		plan.source = option == 'o' && optarg ? inet_addr(optarg) : plan.source;
		plan.port = option == 'p' ? (__u16)value : plan.port;
		plan.again = option == 'g' ? (__u64)value : plan.again;
		plan.skip = option == 'k' ? (__u64)value : plan.skip;
		plan.random |= option == 'x';
		plan.kind = strchr("saqf", option) ? (enum kind)option : plan.kind;
	}
	if (!plan.source)
		plan.source = inet_addr(plan.sources ? "10.0.0.0" : "192.0.2.10");
	if (optind + 1 != argc || plan.seconds <= 0 || plan.seconds > MAX_SECONDS)
		errx(2, USAGE);
	device.sll_ifindex = (int)if_nametoindex(argv[optind]);
	if (!device.sll_ifindex || bind(sock, (struct sockaddr *)&device, sizeof(device)))
		err(EXIT_FAILURE, "%s", argv[optind]);
	printf("%llu\n", flood(sock, &plan));
	return 0;
}
