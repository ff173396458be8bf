#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stddef.h>

#include "replay/input/input.h"

#define VLAN_TAG_BYTES 4
#define PPPOE_BYTES 6
#define PPP_IPV4 0x21
#define PPP_IPV6 0x57

/* With only addresses to go by, a host has a part in one packet of 4, and 1 in 50 go each way. */
#define BUSY_ONE_IN 4
#define EACH_WAY_ONE_IN 50

/* 0 beyond the end of the frame. */
static __u16 word_at(const struct arrival *arrival, __u32 offset)
{
	const __u8 *frame = arrival->frame;

	return offset + 2 <= arrival->length ? frame[offset] << 8 | frame[offset + 1] : 0;
}

__u16 arrival_skip_tags(const struct arrival *arrival, __u32 *offset)
{
	__u16 type = word_at(arrival, offsetof(struct ether_header, ether_type));

	*offset = ETH_HLEN;
	while (type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1) {
		type = word_at(arrival, *offset + 2);
		*offset += VLAN_TAG_BYTES;
	}
	if (type != ETH_P_PPP_SES)
		return type;
	type = word_at(arrival, *offset + PPPOE_BYTES);
	*offset += PPPOE_BYTES + 2;
	/* PPP may leave out the protocol's zero high byte. */
	if (type & 0x100) {
		type >>= 8;
		--*offset;
	}
	return type == PPP_IPV4 ? ETH_P_IP : type == PPP_IPV6 ? ETH_P_IPV6 : 0;
}

bool direction_ends(const struct arrival *arrival, struct ends *ends)
{
	__u32 offset;
	__u16 type = arrival_skip_tags(arrival, &offset);
	const __u8 *ip = arrival->frame + offset;

	if (type == ETH_P_IP && offset + sizeof(struct iphdr) <= arrival->length) {
		ends->source = prefix_from_bytes(ip + offsetof(struct iphdr, saddr), false);
		ends->destination = prefix_from_bytes(ip + offsetof(struct iphdr, daddr), false);
		offset += (ip[0] & 0xf) * 4;
	} else if (type == ETH_P_IPV6 && offset + sizeof(struct ip6_hdr) <= arrival->length) {
		ends->source = prefix_from_bytes(ip + offsetof(struct ip6_hdr, ip6_src), true);
		ends->destination = prefix_from_bytes(ip + offsetof(struct ip6_hdr, ip6_dst), true);
		offset += sizeof(struct ip6_hdr);
	} else {
		return false;
	}
	ends->to_server = word_at(arrival, offset + 2) < word_at(arrival, offset);
	return true;
}

/* Space-saving: a newcomer takes the lightest entry and its weight, so the heavy ones stay. */
static struct candidate *weigh(struct survey *survey, const struct prefix *address, bool local)
{
	struct candidate *host = survey->hosts;
	bool found = false;

	for (int i = 0; i < SURVEY_HOSTS && !found; i++) {
		struct candidate *other = &survey->hosts[i];

		found = other->weight && !address_compare(other->address.address, address->address);
		if (found || other->weight < host->weight)
			host = other;
	}
	if (!found)
		*host = (struct candidate){ *address, host->weight };
	host->weight++;
	host->local |= local;
	return host;
}

void direction_count(struct survey *survey, const struct ends *ends, enum direction direction)
{
	/* No address would tell the two sides of these apart. */
	if (!address_compare(ends->source.address, ends->destination.address))
		return;
	survey->packets++;
	if (direction != DIRECTION_IN)
		weigh(survey, &ends->source, direction == DIRECTION_OUT)->sent++;
	if (direction != DIRECTION_OUT) {
		struct candidate *host =
			weigh(survey, &ends->destination, direction == DIRECTION_IN);

		host->received++;
		host->served += ends->to_server;
	}
}

static bool is_two_way(const struct survey *survey, const struct candidate *host)
{
	__u64 both = host->sent + host->received;

	if (!host->sent || !host->received)
		return false;
	return host->local ||
	       (both * BUSY_ONE_IN >= survey->packets && host->sent * EACH_WAY_ONE_IN >= both &&
		host->received * EACH_WAY_ONE_IN >= both);
}

/* The two ends of a lone conversation are equally busy, and the server is the better guess. */
static bool is_likelier(const struct candidate *a, const struct candidate *b)
{
	if (a->sent + a->received != b->sent + b->received)
		return a->sent + a->received > b->sent + b->received;
	return a->served > b->served;
}

const struct prefix *direction_host(const struct survey *survey)
{
	const struct candidate *best = NULL;

	for (const struct candidate *host = survey->hosts; host < survey->hosts + SURVEY_HOSTS;
	     host++)
		if (is_two_way(survey, host) && (!best || is_likelier(host, best)))
			best = host;
	return best ? &best->address : NULL;
}
