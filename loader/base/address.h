/* IP addresses, prefixes and ranges. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "base/units.h"
#include "maps/layout.h"

struct prefix {
	struct address address; /* with no bits beyond the length */
	__u8 length;
	bool ipv6;
	__u8 pad[6]; /* zeros, so that whatever holds prefixes can be compared as bytes */
};

/* Both ends are included. For IPv4, the 96 unused bits of @last are ones. */
struct range {
	struct address first;
	struct address last;
	bool ipv6;
};

/* An address or a prefix. Host bits are cleared, and ::ffff:192.0.2.1 is read as IPv4. */
int prefix_parse(const char *text, struct prefix *prefix, struct error *err);

/*
 * Whom an address stands for: one in 64:ff9b::/96 is the IPv4 client that it holds. Anything else
 * is returned as it is, and so is any prefix, or that whole /96 would become 0.0.0.0/0.
 */
struct prefix prefix_as_client(struct prefix host);

/* One in ::ffff:0:0/96 as IPv4, and anything else as it is. */
struct prefix prefix_unmapped(struct prefix prefix);

/* A single address is written without its length. */
struct quantity prefix_format(const struct prefix *prefix);

/* The same as prefix_parse(), or FIRST-LAST. */
int range_parse(const char *text, struct range *range, struct error *err);
struct quantity range_format(const struct range *range);

struct range prefix_range(const struct prefix *prefix);
bool prefix_contains(const struct prefix *outer, const struct prefix *inner);
bool range_overlaps(const struct range *a, const struct range *b);

/* The prefix of @length bits that holds @address. */
struct prefix prefix_of(struct address address, bool ipv6, __u8 length);

/* To and from the 4 or 16 bytes of network order. */
struct prefix prefix_from_bytes(const void *bytes, bool ipv6);
void prefix_to_bytes(const struct prefix *prefix, void *bytes);

/* False for NULL, or another family. An IPv4 address that is mapped into IPv6 is unmapped. */
bool prefix_of_socket(const struct sockaddr *socket, struct prefix *host);

bool host_is_loopback(const struct prefix *host);

struct address address_mask(__u8 length);
int address_compare(struct address a, struct address b);
/* Orders two struct prefix by family and address, for qsort() and the like. */
int host_compare(const void *left, const void *right);
