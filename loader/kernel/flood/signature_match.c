#include "kernel/flood/signature_match.h"

#include "base/util.h"
#include "policy/protocol.h"

struct prefix field_prefix(__u64 first, __u64 last)
{
	bool ipv6 = first >> 32 != IPV4_FIELD >> 32;

	return prefix_of((struct address){ ipv6 ? first : first << 32 }, ipv6,
			 (ipv6 ? 64 : 32) - __builtin_popcountll(first ^ last));
}

static void to_ranges(const struct clause *clause, struct ports *ports)
{
	struct error ignored;

	for (const struct span *it = clause->spans; it < clause->spans + clause->count; it++)
		ports_insert(ports, (struct port_range){ it->first, MIN(it->last, 0xffff) },
			     &ignored);
}

static void to_prefixes(const struct clause *clause, struct prefixes *prefixes)
{
	for (const struct span *it = clause->spans; it < clause->spans + clause->count; it++)
		prefixes->items[prefixes->count++] = field_prefix(it->first, it->last);
}

static void to_payload(const struct clause *words, struct payload_match *payload)
{
	for (int i = 0; i < LEADING_BYTES; i++) {
		const struct clause *word = &words[i / 8];

		if (!word->count || !((const __u8 *)&word->mask)[i % 8])
			continue;
		payload->offset = i - payload->length;
		payload->bytes[payload->length++] = ((const __u8 *)&word->spans->first)[i % 8];
	}
}

void signature_to_match(const struct signature *signature, struct match *match)
{
	const struct clause *clauses = signature->clauses, *hosts = &clauses[PKT_HOST];
	const struct clause *flags = &clauses[PKT_TCP_FLAGS];

	if (clauses[PKT_PROTOCOL].count)
		protocols_add(match->protocols, clauses[PKT_PROTOCOL].spans->first);
	if (clauses[PKT_FRAGMENT].count == 1)
		match->fragment =
			clauses[PKT_FRAGMENT].spans->first ? CONDITION_TRUE : CONDITION_FALSE;
	if (flags->count)
		match->tcp_flags = (struct tcp_flags_match){ flags->spans->first,
							     flags->mask & ~flags->spans->first };
	to_ranges(&clauses[PKT_PORT], &match->ports);
	to_ranges(&clauses[PKT_SOURCE_PORT], &match->source_ports);
	to_ranges(&clauses[PKT_LENGTH], &match->lengths);
	to_ranges(&clauses[PKT_TTL], &match->ttls);
	to_prefixes(&clauses[PKT_SOURCE], &match->sources);
	to_payload(&clauses[PKT_PAYLOAD], &match->payload);
	if (!hosts->count)
		to_prefixes(&clauses[PKT_DESTINATION], &match->destinations);
	for (const struct span *it = hosts->spans; it < hosts->spans + hosts->count; it++)
		match->destinations.items[match->destinations.count++] = prefix_of(
			(struct address){ clauses[PKT_DESTINATION].spans->first, it->first }, true,
			128);
}
