/* The keys of a limit. */
#include <string.h>

#include "policy/keys/keys.h"
#include "policy/protocol.h"

#define IN_LIMIT(member) MEMBER(struct limit, member)

static int check_name(const struct field *field, const struct node *node, struct error *err)
{
	const struct limit *limit = field->limit;

	if (!strcmp(limit->name, field->policy->fragments.name))
		return node_error(node, err, "the limit name \"%s\" is reserved", limit->name);
	for (const struct limit *other = field->policy->limits; other < limit; other++)
		if (!strcmp(other->name, limit->name))
			return node_error(node, err, "there is already a limit named \"%s\"",
					  limit->name);
	return 0;
}

static int check_venue(const struct field *field, const struct node *node, struct error *err)
{
	if (field->limit->at == AT_DRIVER)
		return 0;
	field->limit->count = COUNT_REQUESTS;
	if (!node_get(node_root(node), "gate"))
		return node_error(
			node, err,
			"this needs a section such as \"gate: { listen: 127.0.0.1:8430 }\"");
	return 0;
}

static int check_count(const struct field *field, const struct node *node, struct error *err)
{
	const struct match *match = &field->limit->classes[0].match;
	enum count count = field->limit->count;

	if (field->limit->at == AT_GATE && count != COUNT_REQUESTS)
		return node_error(node, err, "a limit at the gate counts requests");
	if (count == COUNT_OPEN_CONNECTIONS &&
	    (match->lengths.count || match->ttls.count || match->payload.length ||
	     match->fragment || match->established || match->listening || match->tcp_flags.set ||
	     match->tcp_flags.unset))
		return node_error(
			node, err,
			"an open connection is matched by its addresses and ports, not by "
			"the fields of one packet");
	if (count == COUNT_CONNECTIONS &&
	    (match->tcp_flags.set & TCP_F_ACK || match->tcp_flags.unset & TCP_F_SYN))
		return node_error(
			node, err,
			"connections are SYNs without ACK, which these tcp-flags leave out");
	if (match_has_protocol(match, IPPROTO_TCP))
		return 0;
	if (count == COUNT_REQUESTS || count == COUNT_OPEN_CONNECTIONS)
		return node_error(node, err, "%s are counted on tcp, which is not matched",
				  count_names[count]);
	if (count == COUNT_CONNECTIONS && !match_has_protocol(match, IPPROTO_UDP))
		return node_error(node, err,
				  "connections are counted on tcp and udp, and neither is matched");
	return 0;
}

static const struct key per_keys[] = {
	{ "header", IN_LIMIT(header), field_name_read, key_write_text, .required = true },
	{},
};

/* The last is `source` to the program. */
static const char *const per_words[] = { "source", "flow", "destination", "group", "all", "pass" };

const char *limit_per_name(const struct limit *limit)
{
	return limit->header[0] ? "header" : limit->per_pass ? "pass" : per_words[limit->per];
}

static int read_per(const struct field *field, const struct node *node, struct error *err)
{
	int ret;

	if (node->kind == NODE_MAP)
		return keys_read(field, field->limit, node, err);
	ret = key_read_word(field, node, err);
	field->limit->per_pass = field->limit->per > PER_ALL;
	if (field->limit->per_pass)
		field->limit->per = PER_SOURCE;
	return ret;
}

static void write_per(const struct field *field, struct writer *out)
{
	struct field whole = *field;

	whole.value = field->limit;
	if (field->limit->header[0])
		key_write_map(&whole, out);
	else if (field->limit->per != PER_SOURCE || field->limit->per_pass)
		write_plain(out, field->key->name, limit_per_name(field->limit));
}

static int check_per(const struct field *field, const struct node *node, struct error *err)
{
	const struct limit *limit = field->limit;

	if (limit->at == AT_GATE ? limit->per == PER_FLOW || limit->per == PER_DESTINATION
				 : limit_has_aliases(limit))
		return node_error(node, err, "a bucket per %s needs \"at: %s\"",
				  limit_per_name(limit), limit->at == AT_GATE ? "driver" : "gate");
	if (limit->per == PER_GROUP && !limit->classes[0].match.group_count)
		return node_error(node, err,
				  "a bucket per group needs \"group\" in the limit's match");
	if (limit->per == PER_FLOW && limit->count == COUNT_OPEN_CONNECTIONS)
		return node_error(node, err, "a flow is one connection already");
	return 0;
}

static int check_prefix(const struct field *field, const struct node *node, struct error *err)
{
	if (field->limit->per == PER_GROUP || field->limit->per == PER_ALL ||
	    limit_has_aliases(field->limit))
		return node_error(node->key, err, "a prefix means nothing with \"per: %s\"",
				  limit_per_name(field->limit));
	return 0;
}

/* Both lengths, or neither. */
static void write_length(const struct field *field, struct writer *out)
{
	const __u8 *length = field->limit->prefix_length;

	if (length[0] != DEFAULT_IPV4_PREFIX || length[1] != DEFAULT_IPV6_PREFIX)
		write_number(out, field->key->name, field_get(field));
}

static const struct key prefix_keys[] = {
	{ "ipv4", IN_LIMIT(prefix_length[0]), key_read_number, write_length, .max = 32,
	  .preset = DEFAULT_IPV4_PREFIX },
	{ "ipv6", IN_LIMIT(prefix_length[1]), key_read_number, write_length, .max = 128,
	  .preset = DEFAULT_IPV6_PREFIX },
	{},
};

static int preset_slices(const struct field *field, const struct node *node, struct error *err)
{
	struct limit *limit = field->limit;

	if (limit_is_window(limit))
		limit->slices = limit->algorithm == ALGORITHM_FIXED_WINDOW ? 1 : DEFAULT_SLICES;
	return 0;
}

static int check_slices(const struct field *field, const struct node *node, struct error *err)
{
	if (field->limit->algorithm != ALGORITHM_SLIDING_WINDOW)
		return node_error(node->key, err, "slices need \"algorithm: sliding-window\"");
	return 0;
}

static void write_slices(const struct field *field, struct writer *out)
{
	if (field->limit->slices > 1 && field->limit->slices != DEFAULT_SLICES)
		key_write_number(field, out);
}

static int check_period(const struct field *field, const struct node *node, struct error *err)
{
	__u32 period_ms = field->limit->classes[0].rate.period_ms, slices = field->limit->slices;

	if (period_ms < slices)
		return node_error(node, err, "%u slices of %s would each be shorter than 1ms",
				  slices, duration_format(period_ms).text);
	return 0;
}

static int check_leaky(const struct field *field, const struct node *node, struct error *err)
{
	if (field->limit->at == AT_GATE)
		return node_error(node->key, err, "a request cannot wait at the gate");
	if (field->limit->algorithm != ALGORITHM_LEAKY_BUCKET)
		return node_error(node->key, err, "a queue needs \"algorithm: leaky-bucket\"");
	return 0;
}

static int check_queued(const struct field *field, const struct node *node, struct error *err)
{
	return field->limit->queue
		       ? 0
		       : node_error(node->key, err, "\"%s\" needs a queue", node->key->text);
}

static int read_max_wait(const struct field *field, const struct node *node, struct error *err)
{
	int ret = key_read_duration(field, node, err);

	if (!ret && field_get(field) > MAX_MAX_WAIT_MS)
		return node_error(node, err, "a packet may wait at most %s",
				  duration_format(MAX_MAX_WAIT_MS).text);
	return ret;
}

static int check_scope(const struct field *field, const struct node *node, struct error *err)
{
	const struct limit *limit = field->limit;

	if (!limit->clustered)
		return 0;
	if (!node_get(node_root(node), "cluster"))
		return node_error(node, err, "this needs a \"cluster\" section");
	if (limit->per == PER_FLOW || limit->per == PER_DESTINATION)
		return node_error(node, err, "a cluster counts per source, per group or for all");
	if (limit->algorithm == ALGORITHM_SLIDING_WINDOW || limit->queue ||
	    limit->count == COUNT_OPEN_CONNECTIONS)
		return node_error(
			node, err,
			"a cluster cannot share a sliding window, a queue or open connections");
	return 0;
}

static const char *const overflows[] = {
	[OVERFLOW_NEWEST] = "newest", [OVERFLOW_OLDEST] = "oldest"
};
static const char *const venues[] = { [AT_DRIVER] = "driver", [AT_GATE] = "gate" };
static const char *const scopes[] = { [false] = "node", [true] = "cluster" };

const struct key limit_keys[] = {
	{ "name", IN_LIMIT(name), NAME, .check = check_name, .required = true },
	{ "at", IN_LIMIT(at), ONE_OF(venues), .check = check_venue },
	{ "match", IN_LIMIT(classes[0].match), MAP_OF(match_keys), .check = match_check },
	{ "count", IN_LIMIT(count), ONE_OF(count_names), .noun = "count", .check = check_count },
	{ "per", IN_LIMIT(per), read_per, write_per, .keys = per_keys,
	  .words = { per_words, ARRAY_SIZE(per_words), sizeof(char *) }, .check = check_per },
	{ "prefix", WHOLE_OBJECT, MAP_OF(prefix_keys), .check = check_prefix },
	{ "algorithm", IN_LIMIT(algorithm), ONE_OF(algorithm_names), .noun = "algorithm",
	  .check = preset_slices },
	{ "slices", IN_LIMIT(slices), key_read_number, write_slices, .min = 2, .max = MAX_SLICES,
	  .check = check_slices },
	{ "rate", IN_LIMIT(classes[0]), rate_read, rate_write, .check = check_period },
	{ "burst", IN_LIMIT(classes[0]), burst_read, burst_write },
	{ "max", IN_LIMIT(classes[0]), max_read, max_write },
	{ "queue", IN_LIMIT(queue), NUMBER(0, MAX_QUEUE), .check = check_leaky },
	{ "overflow", IN_LIMIT(overflow), ONE_OF(overflows), .check = check_queued },
	{ "max-wait", IN_LIMIT(max_wait_ms), read_max_wait, key_write_duration,
	  .preset = DEFAULT_MAX_WAIT_MS, .check = check_queued },
	{ "tiers", WHOLE_OBJECT, tier_read, tiers_write, .items = ITEMS_NAMED, .keys = tier_keys },
	{ "shares", WHOLE_OBJECT, share_read, shares_write, .items = ITEMS_SOME,
	  .keys = share_keys },
	{ "action", WHOLE_OBJECT, action_read, action_write, .keys = action_keys },
	{ "penalty", IN_LIMIT(penalty), penalty_read, key_write_map, .keys = penalty_keys },
	{ "scope", IN_LIMIT(clustered), ONE_OF(scopes), .noun = "scope", .check = check_scope },
	{ "observe", IN_LIMIT(observe), BOOLEAN },
	{},
};

int limit_read(const struct field *field, const struct node *node, struct error *err)
{
	struct policy *policy = field->policy;
	struct field inside = *field;

	if (policy->limit_count == MAX_LIMITS)
		return node_error(node, err, "more than %d limits", MAX_LIMITS);
	inside.limit = &policy->limits[policy->limit_count++];
	limit_init(inside.limit);
	return keys_read(&inside, inside.limit, node, err)
		       ?: class_check_keys(inside.limit, node, err);
}

static void limit_write(struct field field, int index, struct writer *out)
{
	field.limit = &field.policy->limits[index];
	write_block_item(out);
	keys_write(&field, field.limit, out);
	write_block_end(out);
}

void limits_write(const struct field *field, struct writer *out)
{
	if (!field->policy->limit_count) {
		write_plain(out, field->key->name, "[]");
		return;
	}
	write_block(out, field->key->name);
	for (int i = 0; i < field->policy->limit_count; i++)
		limit_write(*field, i, out);
	write_block_end(out);
}

char *policy_limit_text(const struct policy *policy, int index)
{
	struct writer out;

	writer_start(&out);
	limit_write((struct field){ &(struct key){ .keys = limit_keys },
				    .policy = (struct policy *)policy },
		    index, &out);
	return writer_finish(&out);
}
