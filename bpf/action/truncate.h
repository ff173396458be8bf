/*
 * Answering a DNS query with its own question and the TC bit, which sends a resolver to TCP.
 *
 * The answer is the query, cut short in place. Offsets count from the UDP header.
 */
#pragma once

#include "bpf/action/turn.h"

#define DNS_RESPONSE 0x8000
#define DNS_OPCODE 0x7800
#define DNS_TRUNCATED 0x0200
#define DNS_RECURSION_DESIRED 0x0100
#define DNS_RECURSION_AVAILABLE 0x0080
#define DNS_CHECKING_DISABLED 0x0010
#define DNS_MAX_LABEL 63
#define DNS_MAX_NAME 255
#define DNS_TYPE_AND_CLASS_BYTES 4
#define DNS_TYPE_OPT 41

#define EDNS_UDP_BYTES 1232
#define EDNS_DNSSEC_OK 0x8000
#define EDNS_MAX_OPTIONS 8
#define EDNS_COOKIE 10
/* A client's cookie with a server's after it (RFC 7873, 4). */
#define COOKIE_MIN_BYTES 16
#define COOKIE_MAX_BYTES 40

struct dns_header {
	struct udphdr udp;
	__be16 id;
	__be16 flags;
	__be16 questions;
	__be16 answers;
	__be16 authorities;
	__be16 additionals;
};

struct edns_record {
	__u8 name;
	__be16 type;
	__be16 udp_bytes;
	__be16 code_and_version;
	__be16 flags;
	__be16 option_bytes;
} __attribute__((packed));

struct edns_option {
	__be16 code;
	__be16 length;
};

#define DNS_ANSWER_BYTES                                                       \
	(sizeof(struct dns_header) + DNS_MAX_NAME + DNS_TYPE_AND_CLASS_BYTES + \
	 sizeof(struct edns_record) + sizeof(struct edns_option) + COOKIE_MAX_BYTES)

/* Nothing that starts further into a query is read. */
#define DNS_WINDOW 512
#define dns_at(dns, offset) bytes_at(dns, offset, DNS_WINDOW)

_Static_assert(sizeof(struct frame_copy) >=
		       MAX_HEADER_OFFSET + DNS_WINDOW + sizeof(struct edns_record),
	       "the window must fit");

static __always_inline bool is_plain_query(const struct dns_header *dns, __u32 size)
{
	return bpf_ntohs(dns->udp.len) == size && dns->udp.source &&
	       !(dns->flags & bpf_htons(DNS_RESPONSE | DNS_OPCODE)) &&
	       dns->questions == bpf_htons(1) && !dns->answers && !dns->authorities;
}

/* Where the question ends, or 0 if its name is not one. */
static __always_inline __u64 dns_question_end(struct dns_header *dns, const void *end)
{
	__u64 at = sizeof(*dns);

#pragma nounroll
	for (int label = 0; label <= DNS_MAX_NAME / 2; label++) {
		const __u8 *length;

		/* With the same bounds on every round, the verifier follows only one exit. */
		at = wrapped(at, DNS_WINDOW);
		length = opaque((__u8 *)dns + at);
		if (at >= sizeof(*dns) + DNS_MAX_NAME || (void *)(length + 1) > end ||
		    *length > DNS_MAX_LABEL)
			break;
		if (!*length)
			return at + 1 + DNS_TYPE_AND_CLASS_BYTES;
		at += 1 + *length;
	}
	return 0;
}

static __always_inline bool dns_move(struct dns_header *dns, const void *end, __u64 to, __u64 from,
				     __u64 size)
{
#pragma nounroll
	for (__u64 i = 0; i < sizeof(struct edns_option) + COOKIE_MAX_BYTES; i++) {
		__u8 *source = dns_at(dns, from + i), *target = dns_at(dns, to + i);

		if (opaque(i) >= opaque(size))
			break;
		if ((void *)(source + 1) > end || (void *)(target + 1) > end)
			return false;
		*target = *source;
	}
	return true;
}

/*
 * A resolver that holds a server's cookie discards answers without one (RFC 7873, 5.3), so it gets
 * its own back. Makes that the first of the options from @first to @last, and returns its size or
 * 0.
 */
static __always_inline __u64 edns_keep_cookie(struct dns_header *dns, const void *end, __u64 first,
					      __u64 last)
{
	__u64 at = first, size = 0;
	bool found = false;

#pragma nounroll
	for (int i = 0; i < EDNS_MAX_OPTIONS && !found; i++) {
		const struct edns_option *option;

		at += size;
		option = dns_at(dns, at);
		if (at + sizeof(*option) > last || (void *)(option + 1) > end)
			return 0;
		size = sizeof(*option) + bpf_ntohs(option->length);
		found = option->code == bpf_htons(EDNS_COOKIE);
	}
	if (!found || at + size > last || size < sizeof(struct edns_option) + COOKIE_MIN_BYTES ||
	    size > sizeof(struct edns_option) + COOKIE_MAX_BYTES)
		return 0;
	return at == first || dns_move(dns, end, first, at, size) ? size : 0;
}

/* Keeps an OPT record, or the resolver would stop using EDNS with this server. Returns its size. */
static __always_inline __u64 edns_keep(struct dns_header *dns, const void *end, __u64 at,
				       __u64 query_bytes)
{
	struct edns_record *record = dns_at(dns, at);
	__u64 first = at + sizeof(*record), last, kept = 0;

	if (!dns->additionals || first > query_bytes || (void *)(record + 1) > end ||
	    record->name || record->type != bpf_htons(DNS_TYPE_OPT))
		return 0;
	last = at_most(first + bpf_ntohs(record->option_bytes), at_most(query_bytes, DNS_WINDOW));
	if (record->option_bytes)
		kept = edns_keep_cookie(dns, end, first, last);
	record->udp_bytes = bpf_htons(EDNS_UDP_BYTES);
	record->code_and_version = 0;
	record->flags &= bpf_htons(EDNS_DNSSEC_OK);
	record->option_bytes = bpf_htons(kept);
	return sizeof(*record) + kept;
}

static __always_inline void dns_turn_header(struct dns_header *dns, __u64 size)
{
	__be16 flags = dns->flags & bpf_htons(DNS_RECURSION_DESIRED | DNS_CHECKING_DISABLED);

	/* glibc passes over an empty answer with neither RA nor AA, before it looks at TC. */
	if (flags & bpf_htons(DNS_RECURSION_DESIRED))
		flags |= bpf_htons(DNS_RECURSION_AVAILABLE);
	dns->flags = flags | bpf_htons(DNS_RESPONSE | DNS_TRUNCATED);
	swap(dns->udp.source, dns->udp.dest);
	dns->udp.len = bpf_htons(size);
	dns->udp.check = 0;
}

/* Adds @count words to *sum, and moves past them. */
static __always_inline bool words_add(const any_u32 **words, int count, const void *end, __u64 *sum)
{
	if ((void *)(*words + count) > end)
		return false;
#pragma unroll
	for (int i = 0; i < count; i++)
		*sum += (*words)[i];
	*words = opaque(*words + count);
	return true;
}

/*
 * Adds up the whole answer, which is a few words. The query's checksum is no place to start from:
 * IPv4 may have none, and a guest or a container on this host leaves it unfinished.
 */
static __always_inline bool dns_set_checksum(struct dns_header *dns, const void *end, __u64 size,
					     __u64 sum)
{
	const __u8 *last_two = dns_at(dns, size - 2);
	const any_u32 *words = (any_u32 *)dns;

	if ((void *)(last_two + 2) > end)
		return false;
	if (size & 1)
		sum += bpf_htons(last_two[1] << 8);
	if (size & 2) {
		const any_u16 *half = dns_at(dns, size & ~3);

		if ((void *)(half + 1) > end)
			return false;
		sum += *half;
	}
	if (size & 4 && !words_add(&words, 1, end, &sum))
		return false;
	if (size & 8 && !words_add(&words, 2, end, &sum))
		return false;
#pragma nounroll
	for (__u64 i = 1; i <= DNS_ANSWER_BYTES / 16 && i <= opaque(size / 16); i++)
		if (!words_add(&words, 4, end, &sum))
			return false;
	dns->udp.check = checksum_of(sum) ?: 0xffff;
	return true;
}

/* Makes the query its own answer, but for the headers below. Returns its size, or 0 if it is none.
 */
static __always_inline __u64 dns_cut_in(void *frame, const void *end, const struct packet *packet)
{
	struct dns_header *dns = bytes_at(frame, packet->transport, MAX_HEADER_OFFSET);
	__u64 query_bytes = packet->end - packet->transport, size, edns_bytes;

	if ((void *)(dns + 1) > end || !is_plain_query(dns, query_bytes))
		return 0;
	size = dns_question_end(dns, end);
	if (!size || size > query_bytes)
		return 0;
	edns_bytes = edns_keep(dns, end, size, query_bytes);
	dns->additionals = edns_bytes ? bpf_htons(1) : 0;
	return size + edns_bytes;
}

/*
 * These two are calls, so that the verifier does not try each way out of their loops with each way
 * through the checksum's.
 */
__noinline __u64 dns_cut(struct xdp_md *ctx, const struct packet *packet)
{
	return packet ? dns_cut_in((void *)(long)ctx->data, (void *)(long)ctx->data_end, packet)
		      : 0;
}

__noinline __u64 dns_cut_copy(struct frame_copy *copy, __u64 size, const struct packet *packet)
{
	if (!copy || !packet)
		return 0;
	return dns_cut_in(copy->bytes, copy->bytes + bounded(size, sizeof(copy->bytes)), packet);
}

/* For an answer of @size bytes. */
static __always_inline bool dns_turn_in(void *frame, const void *end, const struct packet *packet,
					__u64 size)
{
	struct dns_header *dns = bytes_at(frame, packet->transport, MAX_HEADER_OFFSET);
	__u64 sum;

	if (!size || !can_turn(frame, end, packet) || (void *)(dns + 1) > end)
		return false;
	turn_ethernet(frame, packet);
	dns_turn_header(dns, size);
	sum = turn_ip(frame, end, packet, IPPROTO_UDP, size);
	return sum && dns_set_checksum(dns, end, size, sum);
}

/* Some drivers leave even the headers out of the first buffer. */
__noinline int dns_truncate_copy(struct xdp_md *ctx, const struct packet *packet,
				 struct frame_copy *copy)
{
	const __u64 most = MAX_HEADER_OFFSET + DNS_WINDOW;
	__u64 size;

	if (!packet || !copy || packet->end > packet->length)
		return false;
	size = bounded(at_most(packet->end, most) - 1, most) + 1;
	return !bpf_xdp_load_bytes(ctx, 0, copy->bytes, size) &&
	       dns_turn_in(copy->bytes, copy->bytes + size, packet,
			   dns_cut_copy(copy, size, packet)) &&
	       !bpf_xdp_store_bytes(ctx, 0, copy->bytes, size);
}

/*
 * Makes the frame its own answer. Otherwise it returns false, and the frame may be spoilt. This has
 * a loop, so call it from a __noinline function, which the verifier follows once.
 */
static __always_inline bool dns_truncate(struct xdp_md *ctx, const struct packet *packet,
					 struct frame_copy *copy)
{
	__u64 size;

	if (unlikely(packet->end > (void *)(long)ctx->data_end - (void *)(long)ctx->data))
		return dns_truncate_copy(ctx, packet, copy);
	size = dns_cut(ctx, packet);
	return dns_turn_in((void *)(long)ctx->data, (void *)(long)ctx->data_end, packet, size);
}
