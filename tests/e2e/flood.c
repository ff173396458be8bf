/* Sends 64-byte frames to the harness's server, for a bounded time, faster than Python can. */
#include <arpa/inet.h>
#include <err.h>
#include <getopt.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/ip.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/util.h"

#define BATCH 32
#define MAX_SECONDS 900
#define USAGE "usage: flood IF --seconds S [--rate N] [--sources N] [--port N] [--syn] [--skip N]"

struct __attribute__((packed, aligned(2))) frame {
	struct ethhdr eth;
	struct iphdr ip;
	struct tcphdr tcp; /* or UDP's, with no checksum */
	__u8 pad[10];
};

struct plan {
	double seconds, rate;
	__u32 sources; /* from 10.0.0.0 on; 0 for the client's own address */
	__u64 skip; /* frames, to go on where an earlier flood stopped and not repeat its flows */
	__u16 port;
	bool syn;
};

static __u16 checksum(__u32 sum, const void *bytes, size_t size)
{
	for (size_t i = 0; i < size; i += 2)
		sum += ((const __u8 *)bytes)[i] << 8 | ((const __u8 *)bytes)[i + 1];
	sum = (sum & 0xffff) + (sum >> 16);
	return htons(~(sum + (sum >> 16)));
}

static void frame_fill(struct frame *frame, const struct plan *plan, __u64 n)
{
	__u32 source = plan->sources ? 0x0a000000 + n % plan->sources : 0xc000020a;
	__u16 length = sizeof(*frame) - ETH_HLEN - (plan->syn ? sizeof(frame->pad) : 0);

	*frame = (struct frame){
		{ { 2, 0, 0, 0, 0, 1 }, { 2, 0, 0, 0, 0, 2 }, htons(ETH_P_IP) },
		{ .version = 4,
		  .ihl = 5,
		  .tot_len = htons(length),
		  .ttl = 64,
		  .protocol = plan->syn ? IPPROTO_TCP : IPPROTO_UDP,
		  .saddr = htonl(source),
		  .daddr = htonl(0xc0000201) },
		{ .source = htons(1024 + n % 60000),
		  .dest = htons(plan->port),
		  .doff = 5,
		  .syn = 1,
		  .seq = htonl((length - sizeof(frame->ip)) << 16) },
	};
	frame->ip.check = checksum(0, (__u8 *)frame + ETH_HLEN, sizeof(frame->ip));
	/* The addresses, which TCP's checksum covers, lie just before its header. */
	frame->tcp.check =
		checksum(IPPROTO_TCP + sizeof(frame->tcp),
			 (__u8 *)frame + offsetof(struct frame, ip.saddr), 8 + sizeof(frame->tcp));
}

static __u64 flood(int sock, const struct plan *plan)
{
	__u64 start_ns = time_ns(CLOCK_MONOTONIC), sent = 0;
	struct mmsghdr messages[BATCH] = {};
	struct frame frames[BATCH];
	struct iovec parts[BATCH];
	double elapsed;

	while ((elapsed = (double)(time_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_S) <
	       plan->seconds) {
		int count =
			plan->rate ? (int)MIN(BATCH, elapsed * plan->rate - (double)sent) : BATCH;

		if (count <= 0)
			usleep(50);
		for (int i = 0; i < count; i++) {
			frame_fill(&frames[i], plan, plan->skip + sent + i);
			parts[i] = (struct iovec){ &frames[i], sizeof(frames[i]) };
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
						 { "port", 1, NULL, 'p' },
						 { "syn", 0, NULL, 's' },
						 { "skip", 1, NULL, 'k' },
						 {} };
	struct sockaddr_ll device = { AF_PACKET };
	int option, sock = socket(AF_PACKET, SOCK_RAW, 0);
	struct plan plan = { .port = 9000 };

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		double value = optarg ? strtod(optarg, NULL) : 0;

		plan.seconds = option == 't' ? value : plan.seconds;
		plan.rate = option == 'r' ? value : plan.rate;
		plan.sources = option == 'n' ? (__u32)value : plan.sources;
		plan.port = option == 'p' ? (__u16)value : plan.port;
		plan.skip = option == 'k' ? (__u64)value : plan.skip;
		plan.syn |= option == 's';
	}
	if (optind + 1 != argc || plan.seconds <= 0 || plan.seconds > MAX_SECONDS)
		errx(2, USAGE);
	device.sll_ifindex = (int)if_nametoindex(argv[optind]);
	if (!device.sll_ifindex || bind(sock, (struct sockaddr *)&device, sizeof(device)))
		err(EXIT_FAILURE, "%s", argv[optind]);
	printf("%llu\n", flood(sock, &plan));
	return 0;
}
