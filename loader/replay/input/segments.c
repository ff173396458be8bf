/* Undoing GRO and TSO, as the kernel's segmentation would. */
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <string.h>

#include "base/util.h"
#include "replay/input/input.h"

static __u32 get(const __u8 *at, int bytes)
{
	__u32 value = 0;

	while (bytes--)
		value = value << 8 | *at++;
	return value;
}

static void put(__u8 *at, int bytes, __u32 value)
{
	for (; bytes--; value >>= 8)
		at[bytes] = value;
}

/* The same for both directions. */
static __u32 flow_hash(const __u8 *addresses, int bytes, const __u8 *ports)
{
	__u32 hash = (get(ports, 2) + get(ports + 2, 2)) * 0x9e3779b1;

	for (int i = 0; i < 2 * bytes; i += 4)
		hash += get(addresses + i, 4) * 0x85ebca6b;
	return hash;
}

/* The kernel sends no less than this, whatever it is asked for. */
#define MIN_MSS 88

static __u32 mss_option(const __u8 *option, const __u8 *end)
{
	while (option + TCPOLEN_MAXSEG <= end && *option != TCPOPT_MAXSEG)
		option += *option == TCPOPT_NOP ? 1 : MAX(option[1], 2);
	return option + TCPOLEN_MAXSEG <= end ? MAX(get(option + 2, 2), MIN_MSS) : 0;
}

bool segmenter_take(struct segmenter *segmenter, const struct arrival *arrival)
{
	__u32 ip, tcp, payload, end, hash, mss, type = arrival_skip_tags(arrival, &ip);
	const __u8 *frame = arrival->frame;
	bool ipv6 = type == ETH_P_IPV6;
	struct segment_flow *flow;
	int protocol;

	if ((!ipv6 && type != ETH_P_IP) || arrival->length < ip + sizeof(struct ip6_hdr))
		return false;
	tcp = ip + (ipv6 ? sizeof(struct ip6_hdr) : MAX(frame[ip] & 0xf, 5) * sizeof(__u32));
	protocol =
		frame[ip + (ipv6 ? offsetof(struct ip6_hdr, ip6_nxt) : offsetof(struct ip, ip_p))];
	if (!ipv6 && get(frame + ip + offsetof(struct ip, ip_off), 2) & (IP_MF | IP_OFFMASK))
		return false;
	/* A tap may have kept the frame's checksum, and TSO may have left the length at 0. */
	end = get(frame + ip +
			  (ipv6 ? offsetof(struct ip6_hdr, ip6_plen) : offsetof(struct ip, ip_len)),
		  2);
	end = end ? MIN(end + (ipv6 ? tcp : ip), arrival->length) : arrival->length;
	segmenter->long_datagrams += protocol == IPPROTO_UDP && end > ip + ETH_DATA_LEN;
	if (protocol != IPPROTO_TCP || end < tcp + sizeof(struct tcphdr))
		return false;
	payload = MIN(tcp + MAX(frame[tcp + 12] >> 4, 5) * sizeof(__u32), end);
	hash = ipv6 ? flow_hash(frame + ip + offsetof(struct ip6_hdr, ip6_src), 16, frame + tcp)
		    : flow_hash(frame + ip + offsetof(struct ip, ip_src), 4, frame + tcp);
	flow = &segmenter->flows[hash >> 16];
	if (frame[tcp + 13] & TH_SYN) {
		mss = mss_option(frame + tcp + sizeof(struct tcphdr), frame + payload);
		if (flow->hash != hash || !flow->mss || !(frame[tcp + 13] & TH_ACK) ||
		    (mss && mss < flow->mss))
			*flow = (struct segment_flow){ hash, mss };
		return false;
	}
	mss = flow->hash == hash && flow->mss ? flow->mss + tcp + sizeof(struct tcphdr)
					      : ip + ETH_DATA_LEN;
	if (end <= MAX(mss, ip + ETH_DATA_LEN))
		return false;
	segmenter->whole = *arrival;
	segmenter->ip = ip;
	segmenter->tcp = tcp;
	segmenter->payload = segmenter->next = payload;
	segmenter->end = end;
	segmenter->mss = mss - payload;
	segmenter->records++;
	segmenter->guessed += flow->hash != hash || !flow->mss;
	return true;
}

bool segmenter_next(struct segmenter *segmenter, struct arrival *arrival)
{
	const struct arrival *whole = &segmenter->whole;
	__u32 start = segmenter->next, size = MIN(segmenter->end - start, segmenter->mss);
	__u32 saved = MAX(whole->length - whole->unsaved, start) - start;
	__u8 *ip = segmenter->frame + segmenter->ip, *tcp = segmenter->frame + segmenter->tcp;

	if (!size)
		return false;
	memcpy(mempcpy(segmenter->frame, whole->frame, segmenter->payload), whole->frame + start,
	       size);
	*arrival = (struct arrival){ whole->at_ns, segmenter->frame, segmenter->payload + size,
				     size - MIN(saved, size), whole->sent };
	if (*ip >> 4 == 6)
		put(ip + offsetof(struct ip6_hdr, ip6_plen), 2, arrival->length - segmenter->tcp);
	else
		put(ip + offsetof(struct ip, ip_len), 2, arrival->length - segmenter->ip);
	put(tcp + 4, 4, get(tcp + 4, 4) + start - segmenter->payload);
	segmenter->next += size;
	if (segmenter->next < segmenter->end)
		tcp[13] &= ~(TH_FIN | TH_PUSH);
	segmenter->packets++;
	return true;
}

void segmenter_note(const struct segmenter *segmenter, struct feed *feed)
{
	if (segmenter->records)
		feed_note(feed,
			  "%llu records were merged by GRO or TSO, and count as the %llu packets "
			  "of the wire%s",
			  segmenter->records, segmenter->packets,
			  segmenter->guessed
				  ? "; where no SYN names the MSS, the MTU is taken for 1500"
				  : "");
	if (segmenter->long_datagrams)
		feed_note(feed,
			  "%llu UDP records are over 1500 bytes, and each counts as one packet; "
			  "unless they are jumbo frames, capture with GRO and GSO off",
			  segmenter->long_datagrams);
}
