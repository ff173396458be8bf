#include "kernel/load/match.h"

#include <string.h>

struct range_run ranges_compile(struct match_store *store, const struct ports *ports)
{
	struct run run = { store->ranges_used, ports->count };

	memcpy(&store->ranges[run.first], ports->ranges, ports->count * sizeof(*ports->ranges));
	store->ranges_used += ports->count;
	return (struct range_run){ run, run.count ? ports->ranges[0] : (struct port_range){} };
}

static struct run prefixes_compile(struct match_store *store, const struct prefixes *prefixes)
{
	struct run run = { store->prefixes_used, prefixes->count };

	for (const struct prefix *it = prefixes->items; it < prefixes->items + run.count; it++)
		store->prefixes[store->prefixes_used++] =
			(struct prefix_config){ it->address, address_mask(it->length), it->ipv6 };
	return run;
}

static void condition_compile(enum condition condition, enum condition sets, enum pkt_flag flag,
			      struct match_config *out)
{
	if (condition == sets)
		out->flags |= flag;
	else if (condition != CONDITION_ANY)
		out->unset_flags |= flag;
}

static void payload_compile(const struct payload_match *payload, struct match_config *out)
{
	memcpy(out->payload, payload->bytes, payload->length);
	memset(out->payload_mask, 0xff, payload->length);
	out->payload_offset = payload->offset;
	out->payload_end = payload->offset + payload->length;
}

void match_compile(struct match_store *store, const struct match *match, struct match_config *out)
{
	out->any_protocol = !match_protocols(match, out->protocols);
	out->ports = ranges_compile(store, &match->ports);
	out->source_ports = ranges_compile(store, &match->source_ports);
	out->lengths = ranges_compile(store, &match->lengths);
	out->ttls = ranges_compile(store, &match->ttls);
	out->sources = prefixes_compile(store, &match->sources);
	out->destinations = prefixes_compile(store, &match->destinations);
	out->except = match->except;
	out->groups = match_groups(match);
	out->tcp_flags = match->tcp_flags.set;
	out->tcp_flags_mask = match->tcp_flags.set | match->tcp_flags.unset;
	condition_compile(match->fragment, CONDITION_TRUE, PKT_F_FRAGMENT, out);
	condition_compile(match->established, CONDITION_TRUE, PKT_F_ESTABLISHED, out);
	condition_compile(match->listening, CONDITION_FALSE, PKT_F_CLOSED, out);
	payload_compile(&match->payload, out);
	if (match->ports.count || match->source_ports.count || out->tcp_flags_mask ||
	    out->payload_end)
		out->flags |= PKT_F_PORTS;
}
