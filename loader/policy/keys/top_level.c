/* A policy as the file that describes it, with defaults left out. */
#include "policy/policy.h"
#include "policy/protocol.h"
#include "policy/sections/sections.h"

/* A group with more entries than this gets a line for each. */
#define INLINE_ENTRIES 3

static void write_group_set(struct writer *writer, const char *key, const struct policy *policy,
			    __u64 groups)
{
	if (!groups)
		return;
	write_open(writer, key, '[');
	for (int i = 0; i < GROUP_COUNT; i++)
		if (groups >> i & 1)
			write_string(writer, NULL, policy->groups[i].name);
	write_close(writer, ']');
}

static void open_entries(struct writer *writer, const char *key, char bracket, bool one_line)
{
	if (one_line)
		write_open(writer, key, bracket);
	else
		write_block(writer, key);
}

static void close_entries(struct writer *writer, char bracket, bool one_line)
{
	if (one_line)
		write_close(writer, bracket);
	else
		write_block_end(writer);
}

static void write_group(struct writer *writer, const struct group *group)
{
	bool one_line = group->address_count + group->file_count <= INLINE_ENTRIES;

	open_entries(writer, group->name, '{', one_line);
	if (group->address_count) {
		open_entries(writer, "addresses", '[', one_line);
		for (size_t i = 0; i < group->address_count; i++)
			write_string(writer, NULL, range_format(&group->addresses[i]).text);
		close_entries(writer, ']', one_line);
	}
	if (group->file_count) {
		open_entries(writer, "files", '[', one_line);
		for (size_t i = 0; i < group->file_count; i++)
			write_string(writer, NULL, group->files[i]);
		close_entries(writer, ']', one_line);
	}
	close_entries(writer, '}', one_line);
}

static void write_protocols(struct writer *writer, const __u64 protocols[4])
{
	/* The word "icmp" covers both families, so ICMP for IPv4 alone goes by its number. */
	bool both = protocols_have(protocols, IPPROTO_ICMP) &&
		    protocols_have(protocols, IPPROTO_ICMPV6);

	if (protocols_empty(protocols))
		return;
	write_open(writer, "protocol", '[');
	for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
		if (!protocols_have(protocols, protocol) || (protocol == IPPROTO_ICMPV6 && both))
			continue;
		if (protocol_name(protocol) && (protocol != IPPROTO_ICMP || both))
			write_plain(writer, NULL, protocol_name(protocol));
		else
			write_number(writer, NULL, protocol);
	}
	write_close(writer, ']');
}

void write_ports(struct writer *writer, const char *key, const struct ports *ports)
{
	if (!ports->count)
		return;
	write_open(writer, key, '[');
	for (int i = 0; i < ports->count; i++)
		write_plain(writer, NULL, port_range_format(ports->ranges[i]).text);
	write_close(writer, ']');
}

static void write_match(struct writer *writer, const struct policy *policy,
			const struct match *match)
{
	if (match_is_empty(match))
		return;
	write_open(writer, "match", '{');
	write_protocols(writer, match->protocols);
	write_ports(writer, "ports", &match->ports);
	write_ports(writer, "source-ports", &match->source_ports);
	if (match->destination_count) {
		write_open(writer, "destination", '[');
		for (int i = 0; i < match->destination_count; i++)
			write_string(writer, NULL, prefix_format(&match->destinations[i]).text);
		write_close(writer, ']');
	}
	if (match->group_count) {
		write_open(writer, "group", '[');
		for (int i = 0; i < match->group_count; i++)
			write_string(writer, NULL, policy->groups[match->groups[i]].name);
		write_close(writer, ']');
	}
	write_group_set(writer, "except", policy, match->except);
	write_close(writer, '}');
}

static void write_class(struct writer *writer, const struct limit *limit, int index)
{
	const struct class_spec *cls = &limit->classes[index];
	bool bytes = limit->count == COUNT_BYTES;

	if (limit->count == COUNT_OPEN_CONNECTIONS) {
		write_number(writer, "max", cls->burst);
		return;
	}
	if (!limit->has_shares || !index)
		write_plain(writer, "rate", rate_format(cls->rate, bytes).text);
	else if (cls->rate.amount || cls->rate.period_ms != limit->classes[0].rate.period_ms)
		write_plain(writer, "guarantee", rate_format(cls->rate, bytes).text);
	if (cls->has_burst && !limit_is_window(limit))
		write_plain(writer, "burst", amount_format(cls->burst, bytes).text);
}

static void write_tiers_or_shares(struct writer *writer, const struct policy *policy,
				  const struct limit *limit)
{
	if (limit->nr_classes < 2)
		return;
	write_block(writer, limit->has_shares ? "shares" : "tiers");
	for (int i = 1; i < limit->nr_classes; i++) {
		const struct class_spec *cls = &limit->classes[i];

		write_open(writer, limit->has_shares ? NULL : cls->name, '{');
		if (limit->has_shares) {
			write_string(writer, "name", cls->name);
			write_match(writer, policy, &cls->match);
		}
		write_class(writer, limit, i);
		write_close(writer, '}');
	}
	write_block_end(writer);
}

static void write_prefix(struct writer *writer, const __u8 length[2])
{
	if (length[0] == DEFAULT_IPV4_PREFIX && length[1] == DEFAULT_IPV6_PREFIX)
		return;
	write_open(writer, "prefix", '{');
	write_number(writer, "ipv4", length[0]);
	write_number(writer, "ipv6", length[1]);
	write_close(writer, '}');
}

static void write_action(struct writer *writer, const struct limit *limit)
{
	if (limit->action == ACTION_REDIRECT) {
		write_open(writer, "action", '{');
		write_string(writer, "redirect", limit->redirect);
		write_close(writer, '}');
	} else if (limit->action == ACTION_DIVERT) {
		write_open(writer, "action", '{');
		write_number(writer, "divert", limit->divert_port);
		write_close(writer, '}');
	} else if (limit->action != ACTION_DROP) {
		write_plain(writer, "action", action_name(limit->action));
	}
}

static void write_penalty(struct writer *writer, const struct policy *policy,
			  const struct penalty *penalty)
{
	if (!penalty->after)
		return;
	write_open(writer, "penalty", '{');
	write_number(writer, "after", penalty->after);
	write_plain(writer, "within", duration_format(penalty->within_ms).text);
	if (penalty->join >= 0)
		write_string(writer, "join", policy->groups[penalty->join].name);
	write_plain(writer, penalty->join >= 0 ? "for" : "ban",
		    duration_format(penalty->for_ms).text);
	if (penalty->trust_any)
		write_plain(writer, "trust", "any");
	write_close(writer, '}');
}

static void write_limit(struct writer *writer, const struct policy *policy,
			const struct limit *limit)
{
	write_block_item(writer);
	write_string(writer, "name", limit->name);
	write_match(writer, policy, &limit->classes[0].match);
	if (limit->count != COUNT_PACKETS)
		write_plain(writer, "count", count_name(limit->count));
	if (limit->per != PER_SOURCE)
		write_plain(writer, "per", per_name(limit->per));
	write_prefix(writer, limit->prefix_length);
	if (limit->algorithm != ALGORITHM_TOKEN_BUCKET)
		write_plain(writer, "algorithm", algorithm_name(limit->algorithm));
	if (limit->algorithm == ALGORITHM_SLIDING_WINDOW && limit->slices != DEFAULT_SLICES)
		write_number(writer, "slices", limit->slices);
	write_class(writer, limit, 0);
	if (limit->queue)
		write_number(writer, "queue", limit->queue);
	if (limit->overflow != OVERFLOW_NEWEST)
		write_plain(writer, "overflow", overflow_name(limit->overflow));
	if (limit->max_wait_ms != DEFAULT_MAX_WAIT_MS)
		write_plain(writer, "max-wait", duration_format(limit->max_wait_ms).text);
	write_tiers_or_shares(writer, policy, limit);
	write_action(writer, limit);
	write_penalty(writer, policy, &limit->penalty);
	if (limit->clustered)
		write_plain(writer, "scope", "cluster");
	if (limit->observe)
		write_plain(writer, "observe", "true");
	write_block_end(writer);
}

static void write_fragments(struct writer *writer, const struct limit *fragments)
{
	write_open(writer, "fragments", '{');
	write_class(writer, fragments, 0);
	write_close(writer, '}');
}

char *policy_format(const struct policy *policy)
{
	struct writer writer;

	writer_start(&writer);
	if (policy->max_sources != DEFAULT_MAX_SOURCES)
		write_number(&writer, "max-sources", policy->max_sources);
	if (policy->observe)
		write_plain(&writer, "observe", "true");
	if (policy_sets_fragments(policy))
		write_fragments(&writer, &policy->fragments);
	if (policy->group_count) {
		write_block(&writer, "groups");
		for (int i = 0; i < policy->group_count; i++)
			write_group(&writer, &policy->groups[i]);
		write_block_end(&writer);
	}
	write_group_set(&writer, "allow", policy, policy->allow);
	write_group_set(&writer, "deny", policy, policy->deny);

	open_entries(&writer, "limits", '[', !policy->limit_count);
	for (int i = 0; i < policy->limit_count; i++)
		write_limit(&writer, policy, &policy->limits[i]);
	close_entries(&writer, ']', !policy->limit_count);
	metrics_write(&writer, policy);
	events_write(&writer, policy);
	responder_write(&writer, policy);
	watch_write(&writer, policy);
	cluster_write(&writer, policy);
	return writer_finish(&writer);
}
