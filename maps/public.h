/* Keys and values of the maps that other programs use. docs/reference/bpftool.md promises them. */
#pragma once

#include "maps/counters.h"

#define MAX_TRIE_ENTRIES ((1 << 20) + 1) /* with the hole for IPv4 */
#define MAX_REFUSED_SOURCES 8192
#define LIMIT_NAME_BYTES 36

/* In network order, with IPv4 as ::ffff:a.b.c.d. */
struct public_address {
	__u8 bytes[16];
};

/* Of groups/NAME. The longest prefix decides, and a value of 0 says that it is no member. */
struct group_key {
	__u32 prefix_length;
	struct public_address address;
};

/* Of limit_names, by the number that the program gives a policy's limit or a live one. */
struct limit_name {
	char name[LIMIT_NAME_BYTES];
	__u32 counters_key; /* in limit_counters, or ~0 for a live limit */
};

/* Of refused_sources: a struct talker, as it was when a packet of it was last seen refused. */
struct refused_source {
	__u64 passed;
	__u64 refused;
	__u64 bytes;
	__u64 last_ns;
	enum reason reason;
	char limit[LIMIT_NAME_BYTES];
};

ASSERT_SIZE(struct group_key, 20);
ASSERT_SIZE(struct limit_name, 40);
ASSERT_SIZE(struct refused_source, 72);

static inline struct public_address address_to_public(struct address address, bool ipv6)
{
	__u64 words[2] = { ipv6 ? address.high : 0,
			   ipv6 ? address.low : 0xffffULL << 32 | address.high >> 32 };
	struct public_address result;

	if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
		words[0] = __builtin_bswap64(words[0]);
		words[1] = __builtin_bswap64(words[1]);
	}
	__builtin_memcpy(&result, words, sizeof(result));
	return result;
}
