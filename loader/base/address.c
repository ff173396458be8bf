#include "base/address.h"

#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The length of ::ffff:0:0/96, under which IPv6 writes IPv4 addresses. */
#define MAPPED_BITS 96
/* The first half of 64:ff9b::/96, the well-known prefix of NAT64 (RFC 6052). */
#define NAT64_HIGH 0x0064ff9b00000000ULL

static __u8 family_bits(bool ipv6)
{
	return ipv6 ? 128 : 32;
}

struct address address_mask(__u8 length)
{
	unsigned __int128 ones = ~(unsigned __int128)0;
	unsigned __int128 mask = length < 128 ? ~(ones >> length) : ones;

	return (struct address){ mask >> 64, mask };
}

int address_compare(struct address a, struct address b)
{
	if (a.high != b.high)
		return a.high < b.high ? -1 : 1;
	return (a.low > b.low) - (a.low < b.low);
}

struct prefix prefix_of(struct address address, bool ipv6, __u8 length)
{
	struct address mask = address_mask(length);

	return (struct prefix){ { address.high & mask.high, address.low & mask.low },
				length,
				ipv6 };
}

struct prefix prefix_from_bytes(const void *bytes, bool ipv6)
{
	__be64 words[2] = {};

	memcpy(words, bytes, family_bits(ipv6) / 8);
	return (struct prefix){ { be64toh(words[0]), be64toh(words[1]) }, family_bits(ipv6), ipv6 };
}

void prefix_to_bytes(const struct prefix *prefix, void *bytes)
{
	__be64 words[2] = { htobe64(prefix->address.high), htobe64(prefix->address.low) };

	memcpy(bytes, words, family_bits(prefix->ipv6) / 8);
}

struct range prefix_range(const struct prefix *prefix)
{
	struct address first = prefix->address, mask = address_mask(prefix->length);

	return (struct range){ first,
			       { first.high | ~mask.high, first.low | ~mask.low },
			       prefix->ipv6 };
}

bool prefix_contains(const struct prefix *outer, const struct prefix *inner)
{
	struct prefix cut = prefix_of(inner->address, inner->ipv6, outer->length);

	return outer->ipv6 == inner->ipv6 && outer->length <= inner->length &&
	       !address_compare(cut.address, outer->address);
}

bool range_overlaps(const struct range *a, const struct range *b)
{
	return a->ipv6 == b->ipv6 && address_compare(a->first, b->last) <= 0 &&
	       address_compare(b->first, a->last) <= 0;
}

/* The @len characters at @text as one address. Spaces may surround it. */
static bool read_address(const char *text, size_t len, struct prefix *host)
{
	char copy[INET6_ADDRSTRLEN];
	struct in6_addr bytes;
	bool ipv6;

	for (; len && *text == ' '; len--)
		text++;
	while (len && text[len - 1] == ' ')
		len--;
	if (len >= sizeof(copy))
		return false;
	memcpy(copy, text, len);
	copy[len] = '\0';
	ipv6 = strchr(copy, ':');
	if (inet_pton(ipv6 ? AF_INET6 : AF_INET, copy, &bytes) != 1)
		return false;
	*host = prefix_from_bytes(&bytes, ipv6);
	return true;
}

struct prefix prefix_unmapped(struct prefix prefix)
{
	if (!prefix.ipv6 || prefix.address.high || prefix.address.low >> 32 != 0xffff)
		return prefix;
	return (struct prefix){ { prefix.address.low << 32 }, prefix.length - MAPPED_BITS, false };
}

struct prefix prefix_as_client(struct prefix host)
{
	if (!host.ipv6 || host.length != 128 || host.address.high != NAT64_HIGH ||
	    host.address.low >> 32)
		return host;
	return (struct prefix){ { host.address.low << 32 }, 32, false };
}

int prefix_parse(const char *text, struct prefix *prefix, struct error *err)
{
	const char *slash = strchrnul(text, '/');
	struct prefix host;
	__u64 length;

	if (!read_address(text, slash - text, &host))
		return error_set(err, -EINVAL, "\"%.64s\" is not an IP address or prefix", text);
	length = host.length;
	if (*slash && !digits_parse(slash + 1, host.length, &length))
		return error_set(err, -EINVAL, "the prefix length of \"%.64s\" must be 0 to %u",
				 text, host.length);
	*prefix = prefix_unmapped(prefix_of(host.address, host.ipv6, length));
	return 0;
}

struct quantity prefix_format(const struct prefix *prefix)
{
	struct in6_addr bytes;
	struct quantity out;
	size_t len;

	prefix_to_bytes(prefix, &bytes);
	inet_ntop(prefix->ipv6 ? AF_INET6 : AF_INET, &bytes, out.text, sizeof(out.text));
	len = strlen(out.text);
	if (prefix->length != family_bits(prefix->ipv6))
		snprintf(out.text + len, sizeof(out.text) - len, "/%u", prefix->length);
	return out;
}

int range_parse(const char *text, struct range *range, struct error *err)
{
	const char *dash = strchr(text, '-');
	struct prefix first = {}, last;

	if (!dash) {
		int ret = prefix_parse(text, &first, err);

		if (!ret)
			*range = prefix_range(&first);
		return ret;
	}
	if (!read_address(text, dash - text, &first) ||
	    !read_address(dash + 1, strlen(dash + 1), &last))
		return error_set(err, -EINVAL, "\"%.96s\" is not an IP address, prefix or range",
				 text);
	first = prefix_unmapped(first);
	last = prefix_unmapped(last);
	if (first.ipv6 != last.ipv6)
		return error_set(err, -EINVAL, "the range \"%.96s\" mixes IPv4 and IPv6", text);
	if (address_compare(first.address, last.address) > 0)
		return error_set(err, -EINVAL, "the range \"%.96s\" ends before it starts", text);
	*range = (struct range){ first.address, prefix_range(&last).last, first.ipv6 };
	return 0;
}

struct quantity range_format(const struct range *range)
{
	int host_bits = __builtin_popcountll(range->first.high ^ range->last.high) +
			__builtin_popcountll(range->first.low ^ range->last.low);
	struct prefix whole = prefix_of(range->first, range->ipv6, 128 - host_bits);
	struct prefix first = prefix_of(range->first, range->ipv6, family_bits(range->ipv6));
	struct prefix last = prefix_of(range->last, range->ipv6, family_bits(range->ipv6));
	struct quantity out;

	if (!address_compare(whole.address, range->first) &&
	    !address_compare(prefix_range(&whole).last, range->last))
		return prefix_format(&whole);
	snprintf(out.text, sizeof(out.text), "%.45s-%.45s", prefix_format(&first).text,
		 prefix_format(&last).text);
	return out;
}

bool prefix_of_socket(const struct sockaddr *socket, struct prefix *host)
{
	const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)socket;

	if (!socket || (socket->sa_family != AF_INET && socket->sa_family != AF_INET6))
		return false;
	if (socket->sa_family == AF_INET)
		*host = prefix_from_bytes(&((const struct sockaddr_in *)socket)->sin_addr, false);
	else
		*host = prefix_unmapped(prefix_from_bytes(&ipv6->sin6_addr, true));
	return true;
}

bool host_is_loopback(const struct prefix *host)
{
	if (host->ipv6)
		return !host->address.high && host->address.low == 1;
	return host->address.high >> 56 == IN_LOOPBACKNET;
}

int host_compare(const void *left, const void *right)
{
	const struct prefix *a = left, *b = right;

	if (a->ipv6 != b->ipv6)
		return a->ipv6 - b->ipv6;
	return address_compare(a->address, b->address);
}
