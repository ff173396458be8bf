#include "tests/support/frame.h"

#include <arpa/inet.h>
#include <assert.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stddef.h>
#include <string.h>

#define PPP_IPV4 0x21
#define PPP_IPV6 0x57
#define TCP_OPTION_NOP 1

static bool is_ipv6(const struct shape *shape)
{
	return strchr(shape->source, ':');
}

static __u8 protocol_of(const struct shape *shape)
{
	return shape->protocol ?: shape->flags ? IPPROTO_TCP : IPPROTO_UDP;
}

/* Adds @size zeros, and returns where they start. */
static __u8 *grow(struct frame *frame, __u32 size)
{
	assert(frame->length + size <= FRAME_MAX_BYTES);
	frame->length += size;
	return &frame->bytes[frame->length - size];
}

static void put(struct frame *frame, const void *bytes, __u32 size)
{
	memcpy(grow(frame, size), bytes, size);
}

static void store16(__u8 *bytes, __u16 value)
{
	bytes[0] = value >> 8;
	bytes[1] = value;
}

static void store32(__u8 *bytes, __u32 value)
{
	store16(&bytes[0], value >> 16);
	store16(&bytes[2], value);
}

static void put16(struct frame *frame, __u16 value)
{
	store16(grow(frame, 2), value);
}

static void put_link(struct frame *frame, const struct shape *shape)
{
	__u16 type = shape->type, ppp = shape->type;

	if (shape->source) {
		type = is_ipv6(shape) ? ETH_P_IPV6 : ETH_P_IP;
		ppp = is_ipv6(shape) ? PPP_IPV6 : PPP_IPV4;
	}
	put(frame, shape->mac ?: "\2\0\0\0\0\1", ETH_ALEN);
	put(frame, "\2\0\0\0\0\2", ETH_ALEN);
	for (const __u16 *tag = shape->tags; *tag; tag++) {
		put16(frame, *tag);
		put16(frame, 100);
	}
	put16(frame, shape->pppoe ? ETH_P_PPP_SES : type);
	if (!shape->pppoe)
		return;
	put(frame, "\x11\0\0\1\0\0", 6);
	if (shape->pppoe == PPPOE_COMPRESSED)
		*grow(frame, 1) = ppp;
	else
		put16(frame, ppp);
}

static void put_ipv4(struct frame *frame, const struct shape *shape)
{
	struct iphdr ip = {
		.version = 4,
		.ihl = 5 + shape->option_words,
		.frag_off = htons(shape->more_fragments ? IP_MF | shape->offset / 8
							: shape->offset / 8 ?: IP_DF),
		.ttl = shape->hop_limit ?: 64,
		.protocol = protocol_of(shape),
		.saddr = inet_addr(shape->source),
		.daddr = inet_addr(shape->destination ?: "198.51.100.1"),
	};

	put(frame, &ip, sizeof(ip));
	memset(grow(frame, shape->option_words * 4), IPOPT_NOP, shape->option_words * 4);
}

static __u8 next_header(const struct shape *shape, int index)
{
	return index < shape->extension_count ? shape->extensions[index] : protocol_of(shape);
}

/* Headers that state a length get 24 bytes, which AH writes differently from the others. */
static void put_extension(struct frame *frame, const struct shape *shape, int index)
{
	__u8 kind = shape->extensions[index];
	__u8 *header = grow(frame, kind == IPPROTO_FRAGMENT ? 8 : 24);

	header[0] = next_header(shape, index + 1);
	if (kind == IPPROTO_FRAGMENT)
		store16(&header[2], shape->offset | shape->more_fragments);
	else
		header[1] = kind == IPPROTO_AH ? 4 : 2;
}

static void put_ipv6(struct frame *frame, const struct shape *shape)
{
	struct ip6_hdr ip = {};

	ip.ip6_vfc = 6 << 4;
	ip.ip6_nxt = next_header(shape, 0);
	ip.ip6_hlim = shape->hop_limit ?: 64;
	inet_pton(AF_INET6, shape->source, &ip.ip6_src);
	inet_pton(AF_INET6, shape->destination ?: "2001:db8:ffff::1", &ip.ip6_dst);
	put(frame, &ip, sizeof(ip));
	for (int i = 0; i < shape->extension_count; i++)
		put_extension(frame, shape, i);
}

static void put_transport(struct frame *frame, const struct shape *shape)
{
	__u32 option_bytes = shape->tcp_option_words * 4;
	__u8 protocol = protocol_of(shape);
	__u8 *header = grow(frame, protocol == IPPROTO_TCP ? 20 : 8);

	if (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6) {
		memcpy(header, shape->icmp, sizeof(shape->icmp));
		return;
	}
	store16(&header[0], shape->source_port ?: 40000);
	store16(&header[2], shape->port);
	if (protocol == IPPROTO_TCP) {
		store32(&header[4], shape->seq);
		store32(&header[8], shape->ack);
		header[12] = (5 + shape->tcp_option_words) << 4;
		header[13] = shape->flags;
		memset(grow(frame, option_bytes), TCP_OPTION_NOP, option_bytes);
	}
}

static void state_lengths(struct frame *frame, const struct shape *shape)
{
	__u32 end = frame->length - shape->disowned;
	__u8 *ip = &frame->bytes[frame->network];
	__u32 ppp_bytes = shape->pppoe == PPPOE_COMPRESSED ? 1 : 2;

	if (shape->pppoe)
		store16(ip - ppp_bytes - 2, end - frame->network + ppp_bytes);
	if (!shape->source || shape->states_no_length)
		return;
	if (is_ipv6(shape))
		store16(&ip[4], end - frame->network - sizeof(struct ip6_hdr));
	else
		store16(&ip[2], end - frame->network);
	if (protocol_of(shape) == IPPROTO_UDP && !shape->offset)
		store16(&frame->bytes[frame->transport + 4],
			shape->udp_length ?: frame->length - frame->transport);
}

struct frame frame_build(const struct shape *shape)
{
	struct frame frame = {};

	put_link(&frame, shape);
	frame.network = frame.length;
	if (shape->source) {
		(is_ipv6(shape) ? put_ipv6 : put_ipv4)(&frame, shape);
		frame.transport = frame.length;
		if (!shape->offset)
			put_transport(&frame, shape);
	}
	if (shape->payload)
		put(&frame, shape->payload, shape->payload_bytes);
	if (shape->length)
		grow(&frame, shape->length - frame.length);
	else if (shape->payload_length)
		grow(&frame, shape->payload_length - shape->payload_bytes);
	state_lengths(&frame, shape);
	return frame;
}

struct frame frame_udp(const char *source, __u16 port)
{
	return FRAME(.source = source, .port = port);
}

struct frame frame_tcp(const char *source, __u16 port, __u8 flags)
{
	return FRAME(.source = source, .protocol = IPPROTO_TCP, .port = port, .flags = flags);
}

void frame_set_source(struct frame *frame, __u32 n)
{
	__u8 *ip = &frame->bytes[frame->network];
	__be32 word = htonl(10 << 24 | n);

	/* Both IPv4's source and the second word of IPv6's are at this offset. */
	memcpy(ip + offsetof(struct iphdr, saddr), &word, sizeof(word));
}
