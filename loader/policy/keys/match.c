/* Which packets a limit or a share applies to. */
#include <string.h>

#include "policy/protocol.h"
#include "policy/reader.h"

bool match_protocols(const struct match *match, __u64 protocols[4])
{
	memcpy(protocols, match->protocols, sizeof(match->protocols));
	if (protocols_empty(protocols) && (match->ports.count || match->source_ports.count)) {
		protocols_add(protocols, IPPROTO_TCP);
		protocols_add(protocols, IPPROTO_UDP);
	}
	return !protocols_empty(protocols);
}

__u64 match_groups(const struct match *match)
{
	__u64 groups = 0;

	for (int i = 0; i < match->group_count; i++)
		groups |= 1ULL << match->groups[i];
	return groups;
}

bool match_admits_groups(const struct match *match, __u64 groups)
{
	return (!match->group_count || groups & match_groups(match)) && !(groups & match->except);
}

bool match_is_empty(const struct match *match)
{
	__u64 protocols[4];

	return !match_protocols(match, protocols) && !match->destination_count &&
	       !match->group_count && !match->except;
}

static int read_protocol(struct reader *reader, const struct node *node, struct error *err)
{
	__u64 *protocols = reader->cls->match.protocols;
	int ret = node_expect(node, NODE_SCALAR, err);

	return ret ?: node_blame(node, protocols_parse(node->text, protocols, err), err);
}

static int read_protocols(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_some(reader, node, read_protocol, err);
}

static int check_has_ports(const struct match *match, const struct node *node, struct error *err)
{
	for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
		if (protocols_have(match->protocols, protocol) && !protocol_has_ports(protocol))
			return node_error(node, err,
					  "only tcp, udp, sctp, dccp and udplite have ports, and "
					  "protocol %d (%s) is given",
					  protocol, protocol_name(protocol) ?: "unnamed");
	return 0;
}

static int add_ports(const struct match *match, struct ports *ports, const struct node *node,
		     struct error *err)
{
	/* "all" makes sense only by itself. */
	bool alone = node->key || node->parent->first == node->parent->last;
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	ret = alone ? ports_parse(node->text, ports, err) : ports_add(ports, node->text, err);
	if (ret)
		return node_blame(node, ret, err);
	return ports->count ? check_has_ports(match, node, err) : 0;
}

static int read_port(struct reader *reader, const struct node *node, struct error *err)
{
	return add_ports(&reader->cls->match, &reader->cls->match.ports, node, err);
}

static int read_ports(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_some(reader, node, read_port, err);
}

static int read_source_port(struct reader *reader, const struct node *node, struct error *err)
{
	return add_ports(&reader->cls->match, &reader->cls->match.source_ports, node, err);
}

static int read_source_ports(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_some(reader, node, read_source_port, err);
}

static int read_destination(struct reader *reader, const struct node *node, struct error *err)
{
	struct match *match = &reader->cls->match;
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	if (match->destination_count == MAX_DESTINATIONS)
		return node_error(node, err, "more than %d destinations", MAX_DESTINATIONS);
	ret = prefix_parse(node->text, &match->destinations[match->destination_count++], err);
	return node_blame(node, ret, err);
}

static int read_destinations(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_some(reader, node, read_destination, err);
}

static int read_group(struct reader *reader, const struct node *node, struct error *err)
{
	struct match *match = &reader->cls->match;
	int group = group_lookup(reader, node, err);

	if (group < 0)
		return group;
	if (!memchr(match->groups, group, match->group_count))
		match->groups[match->group_count++] = group;
	return 0;
}

static int read_groups(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_some(reader, node, read_group, err);
}

static int read_exception(struct reader *reader, const struct node *node, struct error *err)
{
	return group_include(reader, node, &reader->cls->match.except, err);
}

static int read_exceptions(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_exception, err);
}

/* The matches of a policy share two arrays in the program's constants. */
static int check_pools(const struct policy *policy, const struct node *node, struct error *err)
{
	int ranges = 0, destinations = 0;

	for (int i = 0; i < policy->limit_count; i++) {
		for (int cls = 0; cls < policy->limits[i].nr_classes; cls++) {
			const struct match *match = &policy->limits[i].classes[cls].match;

			ranges += match->ports.count + match->source_ports.count;
			destinations += match->destination_count;
		}
	}
	if (ranges > PORT_POOL)
		return node_error(node, err, "more than %d port ranges in the whole policy",
				  PORT_POOL);
	if (destinations > DESTINATION_POOL)
		return node_error(node, err, "more than %d destinations in the whole policy",
				  DESTINATION_POOL);
	return 0;
}

int match_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "protocol", read_protocols },
		{ "ports", read_ports },
		{ "source-ports", read_source_ports },
		{ "destination", read_destinations },
		{ "group", read_groups },
		{ "except", read_exceptions },
		{},
	};

	return node_read_keys(reader, node, keys, err) ?: check_pools(reader->policy, node, err);
}
