/* The keys of a limit. */
#include <string.h>

#include "policy/protocol.h"
#include "policy/reader.h"

static const char *const counts[] = {
	[COUNT_PACKETS] = "packets",
	[COUNT_BYTES] = "bytes",
	[COUNT_CONNECTIONS] = "connections",
	[COUNT_REQUESTS] = "requests",
	[COUNT_OPEN_CONNECTIONS] = "open-connections",
};

static const char *const pers[] = {
	[PER_SOURCE] = "source", [PER_FLOW] = "flow", [PER_DESTINATION] = "destination",
	[PER_GROUP] = "group",	 [PER_ALL] = "all",
};

static const char *const algorithms[] = {
	[ALGORITHM_TOKEN_BUCKET] = "token-bucket",
	[ALGORITHM_LEAKY_BUCKET] = "leaky-bucket",
	[ALGORITHM_FIXED_WINDOW] = "fixed-window",
	[ALGORITHM_SLIDING_WINDOW] = "sliding-window",
};

const char *count_name(enum count count)
{
	return counts[count];
}

const char *per_name(enum per per)
{
	return pers[per];
}

const char *algorithm_name(enum algorithm algorithm)
{
	return algorithms[algorithm];
}

bool limit_is_window(const struct limit *limit)
{
	return limit->algorithm == ALGORITHM_FIXED_WINDOW ||
	       limit->algorithm == ALGORITHM_SLIDING_WINDOW;
}

bool limit_counts_handshakes(const struct limit *limit)
{
	return limit->count == COUNT_CONNECTIONS || limit->count == COUNT_OPEN_CONNECTIONS;
}

void limit_init(struct limit *limit)
{
	memset(limit, 0, sizeof(*limit));
	limit->nr_classes = 1;
	limit->prefix_length[0] = DEFAULT_IPV4_PREFIX;
	limit->prefix_length[1] = DEFAULT_IPV6_PREFIX;
	limit->max_wait_ms = DEFAULT_MAX_WAIT_MS;
	limit->penalty.join = -1;
}

static int read_name(struct reader *reader, const struct node *node, struct error *err)
{
	struct limit *limit = reader->limit;
	int ret = node_name(node, limit->name, err);

	if (ret)
		return ret;
	if (!strcmp(limit->name, reader->policy->fragments.name))
		return node_error(node, err, "the limit name \"%s\" is reserved", limit->name);
	for (const struct limit *other = reader->policy->limits; other < limit; other++)
		if (!strcmp(other->name, limit->name))
			return node_error(node, err, "there is already a limit named \"%s\"",
					  limit->name);
	return 0;
}

static int read_count(struct reader *reader, const struct node *node, struct error *err)
{
	int count = node_word(node, "count", WORDS(counts), err);
	__u64 protocols[4];

	if (count < 0)
		return count;
	reader->limit->count = count;
	reader->count_open = false;
	if (!match_protocols(&reader->cls->match, protocols) ||
	    protocols_have(protocols, IPPROTO_TCP))
		return 0;
	if (count == COUNT_REQUESTS || count == COUNT_OPEN_CONNECTIONS)
		return node_error(node, err, "%s are counted on tcp, which is not matched",
				  counts[count]);
	if (count == COUNT_CONNECTIONS && !protocols_have(protocols, IPPROTO_UDP))
		return node_error(node, err,
				  "connections are counted on tcp and udp, and neither is matched");
	return 0;
}

static int read_per(struct reader *reader, const struct node *node, struct error *err)
{
	int per = node_word(node, "value", WORDS(pers), err);

	if (per < 0)
		return per;
	if (per == PER_GROUP && !reader->cls->match.group_count)
		return node_error(node, err,
				  "a bucket per group needs \"group\" in the limit's match");
	if (per == PER_FLOW && reader->limit->count == COUNT_OPEN_CONNECTIONS)
		return node_error(node, err, "a flow is one connection already");
	reader->limit->per = per;
	return 0;
}

static int read_length(struct reader *reader, const struct node *node, bool ipv6, struct error *err)
{
	__u32 length = 0;
	int ret = node_number(node, 0, ipv6 ? 128 : 32, &length, err);

	reader->limit->prefix_length[ipv6] = length;
	return ret;
}

static int read_ipv4(struct reader *reader, const struct node *node, struct error *err)
{
	return read_length(reader, node, false, err);
}

static int read_ipv6(struct reader *reader, const struct node *node, struct error *err)
{
	return read_length(reader, node, true, err);
}

static int read_prefix(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "ipv4", read_ipv4 },
		{ "ipv6", read_ipv6 },
		{},
	};

	if (reader->limit->per == PER_GROUP || reader->limit->per == PER_ALL)
		return node_error(node->key, err, "a prefix means nothing with \"per: %s\"",
				  per_name(reader->limit->per));
	return node_read_keys(reader, node, keys, err);
}

static int read_algorithm(struct reader *reader, const struct node *node, struct error *err)
{
	int algorithm = node_word(node, "algorithm", WORDS(algorithms), err);

	if (algorithm < 0)
		return algorithm;
	reader->limit->algorithm = algorithm;
	if (limit_is_window(reader->limit))
		reader->limit->slices = algorithm == ALGORITHM_FIXED_WINDOW ? 1 : DEFAULT_SLICES;
	return 0;
}

static int read_slices(struct reader *reader, const struct node *node, struct error *err)
{
	if (reader->limit->algorithm != ALGORITHM_SLIDING_WINDOW)
		return node_error(node->key, err, "slices need \"algorithm: sliding-window\"");
	return node_number(node, 2, MAX_SLICES, &reader->limit->slices, err);
}

static int read_rate(struct reader *reader, const struct node *node, struct error *err)
{
	const struct limit *limit = reader->limit;
	int ret = rate_read(reader, node, err);

	if (!ret && limit->classes[0].rate.period_ms < limit->slices)
		return node_error(node, err, "%u slices of %s would each be shorter than 1ms",
				  limit->slices,
				  duration_format(limit->classes[0].rate.period_ms).text);
	return ret;
}

static int read_observe(struct reader *reader, const struct node *node, struct error *err)
{
	return node_bool(node, &reader->limit->observe, err);
}

int limit_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "name", read_name, .required = true },
		{ "match", match_read },
		{ "count", read_count },
		{ "per", read_per },
		{ "prefix", read_prefix },
		{ "algorithm", read_algorithm },
		{ "slices", read_slices },
		{ "rate", read_rate },
		{ "burst", burst_read },
		{ "max", max_read },
		{ "queue", queue_read },
		{ "overflow", overflow_read },
		{ "max-wait", max_wait_read },
		{ "tiers", tiers_read }, /* from here on, reader->class is no longer the limit's */
		{ "shares", shares_read },
		{ "action", action_read },
		{ "penalty", penalty_read },
		{ "scope", scope_read },
		{ "observe", read_observe },
		{},
	};
	struct policy *policy = reader->policy;

	if (policy->limit_count == MAX_LIMITS)
		return node_error(node, err, "more than %d limits", MAX_LIMITS);
	reader->limit = &policy->limits[policy->limit_count++];
	reader->cls = reader->limit->classes;
	reader->count_open = true;
	limit_init(reader->limit);
	return node_read_keys(reader, node, keys, err) ?: class_check_keys(reader, node, err);
}
