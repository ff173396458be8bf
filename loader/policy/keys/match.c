/* The keys that say which packets a limit or a share applies to. */
#include <stdint.h>
#include <string.h>

#include "policy/keys/keys.h"
#include "policy/protocol.h"

#define IN_MATCH(member) MEMBER(struct match, member)

static int read_protocol(const struct field *field, const struct node *node, struct error *err)
{
	return node_expect(node, NODE_SCALAR, err)
		       ?: node_blame(node, protocols_parse(node->text, field->value, err), err);
}

static void write_protocols(const struct field *field, struct writer *out)
{
	const __u64 *protocols = field->value;
	/* The word "icmp" covers both families, so ICMP for IPv4 alone goes by its number. */
	bool both = protocols_have(protocols, IPPROTO_ICMP) &&
		    protocols_have(protocols, IPPROTO_ICMPV6);

	if (protocols_empty(protocols))
		return;
	write_open(out, field->key->name, '[');
	for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
		if (!protocols_have(protocols, protocol) || (protocol == IPPROTO_ICMPV6 && both))
			continue;
		if (protocol_name(protocol) && (protocol != IPPROTO_ICMP || both))
			write_plain(out, NULL, protocol_name(protocol));
		else
			write_number(out, NULL, protocol);
	}
	write_close(out, ']');
}

static int check_has_ports(const struct field *field, const struct node *node, struct error *err)
{
	const struct match *match = field->object;
	const struct ports *ports = field->value;

	for (int protocol = 0; ports->count && protocol < PROTOCOL_COUNT; protocol++)
		if (protocols_have(match->protocols, protocol) && !protocol_has_ports(protocol))
			return node_error(node->first ?: node, err,
					  "only tcp, udp, sctp, dccp and udplite have ports, and "
					  "protocol %d (%s) is given",
					  protocol, protocol_name(protocol) ?: "unnamed");
	return 0;
}

int prefixes_read(const struct field *field, const struct node *node, struct error *err)
{
	struct prefixes *prefixes = field->value;
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	if (prefixes->count == MAX_PREFIXES)
		return node_error(node, err, "more than %d %ss", MAX_PREFIXES,
				  field->key->noun ?: field->key->name);
	ret = prefix_parse(node->text, &prefixes->items[prefixes->count++], err);
	return node_blame(node, ret, err);
}

void prefixes_write(const struct field *field, struct writer *out)
{
	const struct prefixes *prefixes = field->value;

	if (!prefixes->count)
		return;
	write_open(out, field->key->name, '[');
	for (int i = 0; i < prefixes->count; i++)
		write_string(out, NULL, prefix_format(&prefixes->items[i]).text);
	write_close(out, ']');
}

static int read_group(const struct field *field, const struct node *node, struct error *err)
{
	int group = group_lookup(field->policy, node, err);
	struct match *match = field->object;

	if (group >= 0 && !memchr(match->groups, group, match->group_count))
		match->groups[match->group_count++] = group;
	return group < 0 ? group : 0;
}

static void write_groups(const struct field *field, struct writer *out)
{
	const struct match *match = field->object;

	if (!match->group_count)
		return;
	write_open(out, field->key->name, '[');
	for (int i = 0; i < match->group_count; i++)
		write_string(out, NULL, field->policy->groups[match->groups[i]].name);
	write_close(out, ']');
}

const struct key match_keys[] = {
	{ "protocol", "Names such as tcp, udp and icmp, or numbers.", IN_MATCH(protocols),
	  read_protocol, write_protocols, .items = ITEMS_SOME },
	{ "ports", "Destination ports or ranges. They imply TCP and UDP.", IN_MATCH(ports), PORTS,
	  .check = check_has_ports },
	{ "source-ports", "Likewise.", IN_MATCH(source_ports), PORTS, .check = check_has_ports },
	{ "destination", "Addresses or prefixes.", IN_MATCH(destinations), prefixes_read,
	  prefixes_write, .items = ITEMS_SOME },
	{ "group", "Groups, one of which must hold the source.", WHOLE_OBJECT, read_group,
	  write_groups, .items = ITEMS_SOME },
	{ "except", "Groups, none of which may hold it.", IN_MATCH(except), group_set_read,
	  group_set_write, .items = ITEMS_ANY },
	{ "source", "Addresses or prefixes. Longer lists belong in a group.", IN_MATCH(sources),
	  prefixes_read, prefixes_write, .items = ITEMS_SOME },
	{ "length", "Lengths or ranges, of the IP packet with its header.", IN_MATCH(lengths),
	  ranges_read, key_write_ports, .items = ITEMS_SOME, .max = UINT16_MAX },
	{ "ttl", "TTLs or hop limits, likewise.", IN_MATCH(ttls), ranges_read, key_write_ports,
	  .items = ITEMS_SOME, .max = UINT8_MAX },
	{ "tcp-flags", "Flags that must be set, or must not. They imply TCP.", IN_MATCH(tcp_flags),
	  MAP_OF(tcp_flags_keys), .check = tcp_flags_check },
	{ "fragment", "Whether it is a fragment, the first included.", IN_MATCH(fragment),
	  condition_read, condition_write },
	{ "payload", "Bytes within the first 128 of a TCP or UDP payload.", IN_MATCH(payload),
	  MAP_OF(payload_keys), .check = payload_check },
	{ "established", "Whether this side has sent on its connection or flow.",
	  IN_MATCH(established), condition_read, condition_write },
	{ "path", "At the gate: prefixes, or patterns in which * is any text.",
	  IN_MATCH(request.paths), PATTERNS(path_pattern_read) },
	{ "host", "At the gate: names, or such patterns.", IN_MATCH(request.hosts),
	  PATTERNS(host_pattern_read) },
	{ "method", "At the gate. GET covers HEAD.", IN_MATCH(request.methods),
	  PATTERNS(folded_pattern_read) },
	{ "user-agent", "At the gate: text that it contains, in any case.",
	  IN_MATCH(request.agents), PATTERNS(folded_pattern_read) },
	{ "missing-cookie", "At the gate: the name of a cookie that the request lacks.",
	  IN_MATCH(request.missing_cookie), field_name_read, key_write_text },
	{},
};

/* The matches of a policy share two arrays in the program's constants. */
static int check_pools(const struct policy *policy, const struct node *node, struct error *err)
{
	int ranges = 0, prefixes = 0;

	for (int i = 0; i < policy->limit_count; i++) {
		for (int cls = 0; cls < policy->limits[i].nr_classes; cls++) {
			const struct match *match = &policy->limits[i].classes[cls].match;

			ranges += match->ports.count + match->source_ports.count +
				  match->lengths.count + match->ttls.count;
			prefixes += match->sources.count + match->destinations.count;
		}
	}
	if (ranges > RANGE_POOL)
		return node_error(
			node, err,
			"more than %d port ranges in the whole policy, with lengths and TTLs",
			RANGE_POOL);
	if (prefixes > PREFIX_POOL)
		return node_error(node, err,
				  "more than %d destinations in the whole policy, with sources",
				  PREFIX_POOL);
	return 0;
}

/* Who sees what a key describes follows from where in a match its value lies. */
static bool is_seen_at(const struct key *key, enum venue venue)
{
	if (!key->size || key->offset == offsetof(struct match, except) ||
	    key->offset == offsetof(struct match, sources))
		return true;
	return (key->offset >= offsetof(struct match, request)) == (venue == AT_GATE);
}

int match_check(const struct field *field, const struct node *node, struct error *err)
{
	for (const struct key *key = match_keys; key->name; key++)
		if (node_get(node, key->name) && !is_seen_at(key, field->limit->at))
			return node_error(node_get(node, key->name)->key, err,
					  field->limit->at == AT_GATE
						  ? "the gate sees requests, which have no \"%s\""
						  : "\"%s\" is part of a request, so the limit "
						    "needs \"at: gate\"",
					  key->name);
	return check_pools(field->policy, node, err);
}
