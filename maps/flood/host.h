/*
 * What the host does with a packet, as far as no socket lookup tells. Userspace surveys that, and
 * writes it here. While it is all zeros, nothing is known and so everything may be served.
 */
#pragma once

#include "maps/table.h"

#define PORT_COUNT 65536
#define ADDRESS_PLACES 4096
/* A block is the addresses that share so many leading bits. */
#define BLOCK_BITS 16
#define BLOCK_COUNT (1 << BLOCK_BITS)

struct host_survey {
	/* Tags of the host's own addresses. One that loses its place counts as another host's. */
	__u32 addresses[ADDRESS_PLACES];
	/* For UDP, then TCP: redirected by NAT, TPROXY or IPVS, or bound to one device. */
	__u64 ports[2][PORT_COUNT / 64];
	__u64 protocols[4]; /* the others that something takes */
	/* For IPv4, then IPv6: blocks with a route through an interface that we are not on. */
	__u64 elsewhere[2][BLOCK_COUNT / 64];
	__u32 has_other_uplink; /* some table's default route is through such an interface */
	__u32 has_source_nat;	/* answers to other hosts arrive for our addresses */
	__u32 takes_cookies; /* its firewall lets a connection start with the ACK of a SYN cookie */
	__u32 pad;
};

struct host {
	__u64 watched_until_ns; /* the service keeps the survey current */
	struct host_survey survey;
	/*
	 * For UDP, then TCP: the ports that have a socket or have answered, on any address. The
	 * programs add to what the survey finds.
	 */
	__u64 open_ports[2][PORT_COUNT / 64];
	/* Those that have been bound since a packet last asked. Most are soon closed again. */
	__u64 bound_ports[2][PORT_COUNT / 64];
};

ASSERT_SIZE(struct host, 81976);

static inline __u32 address_block(const struct address *address)
{
	return address->high >> (64 - BLOCK_BITS);
}

static inline __attribute__((always_inline)) struct slot_hash
address_place(const volatile struct secret *secret, const struct address *address, bool ipv6)
{
	__u64 sum = hash_group(secret, address->high);

	if (ipv6)
		sum += (address->low >> 32) * secret->address[2] +
		       (__u32)address->low * secret->address[3];
	return slot_hash(secret, sum, ipv6, ADDRESS_PLACES);
}
