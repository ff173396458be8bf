/* The keys that say which packets a limit or a share applies to. */
#include <sodium.h>
#include <stdint.h>
#include <string.h>

#include "policy/keys/keys.h"
#include "policy/protocol.h"

#define IN_MATCH(member) MEMBER(struct match, member)

static int read_protocol(const struct field *field, const struct node *node, struct error *err)
{
	return node_blame(node, protocols_parse(node->text, field->value, err), err);
}

static void write_protocols(const struct field *field, struct writer *out)
{
	const __u64 *protocols = field->value;
	/* The word "icmp" covers both families, so ICMP for IPv4 alone goes by its number. */
	bool both = protocols_have(protocols, IPPROTO_ICMP) &&
		    protocols_have(protocols, IPPROTO_ICMPV6);

	for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
		if (!protocols_have(protocols, protocol) || (protocol == IPPROTO_ICMPV6 && both))
			continue;
		if (protocol_name(protocol) && (protocol != IPPROTO_ICMP || both))
			write_item(out, field->key->name, protocol_name(protocol));
		else
			write_item(out, field->key->name, amount_format(protocol, false).text);
	}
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
	int ret;

	if (prefixes->count == MAX_PREFIXES)
		return node_error(node, err, "more than %d %ss", MAX_PREFIXES,
				  field->key->noun ?: field->key->name);
	ret = prefix_parse(node->text, &prefixes->items[prefixes->count++], err);
	return node_blame(node, ret, err);
}

void prefixes_write(const struct field *field, struct writer *out)
{
	const struct prefixes *prefixes = field->value;

	for (int i = 0; i < prefixes->count; i++)
		write_item(out, field->key->name, prefix_format(&prefixes->items[i]).text);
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

	for (int i = 0; i < match->group_count; i++)
		write_item(out, field->key->name, field->policy->groups[match->groups[i]].name);
}

static int read_ranges(const struct field *field, const struct node *node, struct error *err)
{
	struct ports *ranges = field->value;
	int ret = ports_add(ranges, node->text, err);

	if (ret && ranges->count == MAX_PORT_RANGES)
		return node_error(node, err, "more than %d separate ranges", MAX_PORT_RANGES);
	if (ret || ranges->ranges[ranges->count - 1].last > field->key->max)
		return node_error(node, err,
				  "\"%.64s\" is not a %s up to %llu, or a range from low to high "
				  "such as 40-60",
				  node->text, field->key->name, field->key->max);
	return 0;
}

static int read_condition(const struct field *field, const struct node *node, struct error *err)
{
	int ret = key_read_boolean(field, node, err);

	field_set(field, field_get(field) ? CONDITION_TRUE : CONDITION_FALSE);
	return ret;
}

static void write_condition(const struct field *field, struct writer *out)
{
	if (field_get(field))
		write_plain(out, field->key->name,
			    field_get(field) == CONDITION_TRUE ? "true" : "false");
}

const char *const tcp_flag_names[8] = { "fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr" };

static int read_flag(const struct field *field, const struct node *node, struct error *err)
{
	const struct tcp_flags_match *flags = field->object;
	int bit = node_word(node, "flag", WORDS(tcp_flag_names), err);

	if (bit < 0)
		return bit;
	field_set(field, field_get(field) | 1U << bit);
	if (flags->set & flags->unset)
		return node_error(node, err, "%s cannot be both set and unset",
				  tcp_flag_names[bit]);
	return 0;
}

static void write_flags(const struct field *field, struct writer *out)
{
	for (size_t bit = 0; bit < ARRAY_SIZE(tcp_flag_names); bit++)
		if (field_get(field) >> bit & 1)
			write_item(out, field->key->name, tcp_flag_names[bit]);
}

static const struct key tcp_flags_keys[] = {
	{ "set", MEMBER(struct tcp_flags_match, set), read_flag, write_flags, .items = ITEMS_ANY },
	{ "unset", MEMBER(struct tcp_flags_match, unset), read_flag, write_flags,
	  .items = ITEMS_ANY },
	{},
};

/* Refuses any protocol that was given beside TCP, and perhaps UDP. */
static int check_protocols(const struct field *field, const struct node *node, bool udp,
			   struct error *err)
{
	const struct match *match = field->object;

	for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
		if (protocols_have(match->protocols, protocol) && protocol != IPPROTO_TCP &&
		    !(udp && protocol == IPPROTO_UDP))
			return node_error(node->key, err,
					  "\"%s\" is for tcp%s, and protocol %s is given",
					  field->key->name, udp ? " and udp" : "",
					  protocol_format(protocol).text);
	return 0;
}

static int check_tcp_flags(const struct field *field, const struct node *node, struct error *err)
{
	const struct tcp_flags_match *flags = field->value;

	if (!(flags->set | flags->unset))
		return node_error(node, err, "name a flag under \"set\" or \"unset\"");
	return check_protocols(field, node, false, err);
}

static int read_hex(const struct field *field, const struct node *node, struct error *err)
{
	struct payload_match *payload = field->object;
	const char *text = node->text + (strncasecmp(node->text, "0x", 2) ? 0 : 2);
	size_t length;

	if (sodium_hex2bin(payload->bytes, MAX_PAYLOAD_BYTES, text, strlen(text), " :", &length,
			   NULL) ||
	    !length)
		return node_error(node, err,
				  "\"%.64s\" is not 1 to %d bytes as pairs of hex digits",
				  node->text, MAX_PAYLOAD_BYTES);
	if (payload->offset + length > PAYLOAD_WINDOW)
		return node_error(node, err, "%zu bytes at offset %u end beyond the first %d",
				  length, payload->offset, PAYLOAD_WINDOW);
	payload->length = length;
	return 0;
}

/* Always quoted: other readers of YAML take some of these for numbers. */
static void write_hex(const struct field *field, struct writer *out)
{
	const struct payload_match *payload = field->object;
	char hex[2 * MAX_PAYLOAD_BYTES + 1], quoted[sizeof(hex) + 2];

	snprintf(quoted, sizeof(quoted), "\"%s\"",
		 sodium_bin2hex(hex, sizeof(hex), payload->bytes, payload->length));
	if (payload->length)
		write_plain(out, field->key->name, quoted);
}

static const struct key payload_keys[] = {
	{ "offset", MEMBER(struct payload_match, offset), NUMBER(0, PAYLOAD_WINDOW - 1) },
	{ "hex", WHOLE_OBJECT, read_hex, write_hex, .required = true },
	{},
};

static int check_payload(const struct field *field, const struct node *node, struct error *err)
{
	return check_protocols(field, node, true, err);
}

const struct key match_keys[] = {
	{ "protocol", IN_MATCH(protocols), read_protocol, write_protocols, .items = ITEMS_SOME },
	{ "ports", IN_MATCH(ports), PORTS, .check = check_has_ports },
	{ "source-ports", IN_MATCH(source_ports), PORTS, .check = check_has_ports },
	{ "destination", IN_MATCH(destinations), prefixes_read, prefixes_write,
	  .items = ITEMS_SOME },
	{ "group", WHOLE_OBJECT, read_group, write_groups, .items = ITEMS_SOME },
	{ "except", IN_MATCH(except), group_set_read, group_set_write, .items = ITEMS_ANY },
	{ "source", IN_MATCH(sources), prefixes_read, prefixes_write, .items = ITEMS_SOME },
	{ "length", IN_MATCH(lengths), read_ranges, key_write_ports, .items = ITEMS_SOME,
	  .max = UINT16_MAX },
	{ "ttl", IN_MATCH(ttls), read_ranges, key_write_ports, .items = ITEMS_SOME,
	  .max = UINT8_MAX },
	{ "tcp-flags", IN_MATCH(tcp_flags), MAP_OF(tcp_flags_keys), .check = check_tcp_flags },
	{ "fragment", IN_MATCH(fragment), read_condition, write_condition },
	{ "payload", IN_MATCH(payload), MAP_OF(payload_keys), .check = check_payload },
	{ "established", IN_MATCH(established), read_condition, write_condition },
	{ "listening", IN_MATCH(listening), read_condition, write_condition },
	REQUEST_KEYS(offsetof(struct match, request)),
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
