/*
 * The dynamic set: bans and live group members. An entry is a prefix with an expiry, in a class.
 * The class gives the prefix length and the meaning of its entries, so an address is looked up
 * once for each class in use.
 */
#pragma once

#include "maps/layout.h"

#define MAX_DYNSET_CLASSES 256
/* Penalties have a quota of their own, so that they cannot crowd out the operator's entries. */
#define MAX_EARNED_ENTRIES 65536
#define MAX_MANUAL_ENTRIES 65536

#define FOREVER (~0ULL)

/* The key of the `dynset` map. The value is when it expires, on CLOCK_MONOTONIC. */
struct dynset_key {
	struct address address;
	__u64 class_id;
};

struct dynset_scope {
	struct address mask;
	__u64 group_tag; /* see config.group_tags; 0 for a ban */
	/* What a ban covers. */
	__u64 protocols[4];
	struct port_range ports[MAX_PORT_RANGES];
	__u8 port_count;
	__u8 any_protocol;
	__u8 ipv6;
	__u8 length;
	char limit[NAME_SIZE]; /* whose penalty it is; empty for the operator's */
	__u8 unclaimed;	       /* earned, but only userspace adds to it; no part of the meaning */
	__u8 pad[2];
};

struct dynset_class {
	__u64 until_ns; /* none of its entries lasts longer */
	struct dynset_scope scope;
};

#define FILTER_BITS_IPV4 22
#define FILTER_BITS_IPV6 19
/* How much of an IPv6 address picks its bit. */
#define FILTER_PREFIX_IPV6 40

struct dynset_index {
	__u64 until_ns;		   /* no entry lasts longer */
	__u64 unfiltered_until_ns; /* nor any that is too wide for the filter */
	__u64 changes;		   /* raised after each, by the program and by userspace */
	__u64 nr_classes;
	struct dynset_class classes[MAX_DYNSET_CLASSES];
	/* A bit for each block of addresses that has ever held an entry. */
	__u64 filter[((1 << FILTER_BITS_IPV4) + (1 << FILTER_BITS_IPV6)) / 64];
};

ASSERT_SIZE(struct dynset_key, 24);
ASSERT_SIZE(struct dynset_class, 232);
ASSERT_SIZE(struct dynset_index, 649248);

static inline __u64 filter_bit(__u64 high, bool ipv6)
{
	if (!ipv6)
		return high >> (64 - FILTER_BITS_IPV4);
	high = (high >> (64 - FILTER_PREFIX_IPV6)) * 0x9e3779b97f4a7c15ULL;
	return (1 << FILTER_BITS_IPV4) + (high >> (64 - FILTER_BITS_IPV6));
}

/* How many leading bits of an address the filter tells apart. */
static inline __u32 filter_prefix(bool ipv6)
{
	return ipv6 ? FILTER_PREFIX_IPV6 : FILTER_BITS_IPV4;
}

/* Refusals are counted towards a penalty in a table of this many sets. */
#define STRIKE_SETS 16384
