#include "tests/support/wire.h"

#include <string.h>

#define TCP_CHECKSUM 16
#define IPV4_CHECKSUM 10
#define IPV4_BYTES 20

__u32 wire_number(const __u8 *bytes, int size)
{
	__u32 number = 0;

	for (int i = 0; i < size; i++)
		number = number << 8 | bytes[i];
	return number;
}

static __u16 ones_sum(__u32 sum, const __u8 *bytes, __u32 size)
{
	for (__u32 i = 0; i < size; i++)
		sum += bytes[i] << (i % 2 ? 0 : 8);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static bool is_ipv6(const struct frame *frame)
{
	return frame->bytes[frame->network] >> 4 == 6;
}

static __u32 addresses_at(const struct frame *frame)
{
	return frame->network + (is_ipv6(frame) ? 8 : 12);
}

static size_t address_bytes(const struct frame *frame)
{
	return is_ipv6(frame) ? 16 : 4;
}

static __u8 protocol_of(const struct frame *frame)
{
	return frame->bytes[frame->network + (is_ipv6(frame) ? 6 : 9)];
}

__u32 wire_transport_bytes(const struct frame *frame)
{
	const __u8 *ip = &frame->bytes[frame->network];

	return is_ipv6(frame) ? wire_number(ip + 4, 2)
			      : wire_number(ip + 2, 2) - (frame->transport - frame->network);
}

static __u16 transport_sum(const struct frame *frame)
{
	__u32 size = wire_transport_bytes(frame);

	return ones_sum(ones_sum(protocol_of(frame) + size, &frame->bytes[addresses_at(frame)],
				 2 * address_bytes(frame)),
			&frame->bytes[frame->transport], size);
}

static void store_checksum(__u8 *field, __u16 sum)
{
	field[0] = ~sum >> 8;
	field[1] = ~sum;
}

void wire_set_checksums(struct frame *frame)
{
	__u8 *ip = &frame->bytes[frame->network];

	store_checksum(&frame->bytes[frame->transport + TCP_CHECKSUM], transport_sum(frame));
	if (!is_ipv6(frame))
		store_checksum(ip + IPV4_CHECKSUM, ones_sum(0, ip, IPV4_BYTES));
}

bool wire_checksums_hold(const struct frame *frame)
{
	return frame->transport + wire_transport_bytes(frame) <= frame->length &&
	       transport_sum(frame) == 0xffff &&
	       (is_ipv6(frame) || ones_sum(0, &frame->bytes[frame->network], IPV4_BYTES) == 0xffff);
}

static bool is_swapped(const struct frame *a, const struct frame *b, __u32 at, size_t size)
{
	return !memcmp(&a->bytes[at], &b->bytes[at + size], size) &&
	       !memcmp(&a->bytes[at + size], &b->bytes[at], size);
}

bool wire_is_reply(const struct frame *reply, const struct frame *cause)
{
	const __u8 *ip = &reply->bytes[reply->network], *inner = &reply->bytes[reply->transport];
	__u32 size = wire_transport_bytes(reply),
	      stated = wire_number(&cause->bytes[cause->network + (is_ipv6(reply) ? 4 : 2)], 2);
	bool whole = protocol_of(reply) == IPPROTO_TCP ? size == 20 && inner[12] == 0x50
						       : protocol_of(reply) == IPPROTO_UDP &&
								 wire_number(inner + 4, 2) == size;

	if (!is_ipv6(reply) && (*ip != 0x45 || wire_number(ip + 6, 2) & 0x3fff))
		return false;
	return whole && wire_checksums_hold(reply) &&
	       (!stated || size + (is_ipv6(reply) ? 0 : IPV4_BYTES) <= stated) &&
	       is_swapped(reply, cause, 0, ETH_ALEN) &&
	       !memcmp(&reply->bytes[2UL * ETH_ALEN], &cause->bytes[2UL * ETH_ALEN],
		       reply->network - 2 * ETH_ALEN) &&
	       is_swapped(reply, cause, addresses_at(reply), address_bytes(reply)) &&
	       is_swapped(reply, cause, reply->transport, 2);
}

static void swap_pair(struct frame *to, const struct frame *from, __u32 at, size_t size)
{
	memcpy(&to->bytes[at], &from->bytes[at + size], size);
	memcpy(&to->bytes[at + size], &from->bytes[at], size);
}

struct frame wire_reversed(const struct frame *frame)
{
	struct frame back = *frame;

	swap_pair(&back, frame, addresses_at(frame), address_bytes(frame));
	swap_pair(&back, frame, frame->transport, 2);
	return back;
}
