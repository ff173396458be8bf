/* The keys of rates and bursts: a limit's own, and those of its tiers or shares. */
#include <errno.h>
#include <string.h>

#include "maps/tcp/conn_count.h"
#include "policy/keys/keys.h"

static int check_unit(const struct limit *limit, const struct node *node, bool is_size,
		      struct error *err)
{
	if (is_size && limit->count != COUNT_BYTES)
		return node_error(node, err, "\"%.64s\" is a size, but the limit counts %s",
				  node->text, count_names[limit->count]);
	return 0;
}

int rate_read(const struct field *field, const struct node *node, struct error *err)
{
	struct limit *limit = field->limit;
	struct class_spec *cls = field->value;
	struct rate *rate = &cls->rate;
	__u32 window_ms = limit->classes[0].rate.period_ms;
	bool is_size;
	int ret = limit_is_window(limit) ? rate_parse_whole(node->text, rate, &is_size, err)
					 : rate_parse(node->text, rate, &is_size, err);

	if (ret)
		return node_blame(node, ret, err);
	/* A limit that has not said what it counts says so by a size in its own rate. */
	if (is_size && cls == limit->classes && limit != &field->policy->fragments &&
	    limit->at == AT_DRIVER && !node_get(node->parent, "count"))
		limit->count = COUNT_BYTES;
	if (limit_is_window(limit) && cls != limit->classes && rate->period_ms != window_ms)
		return node_error(node, err, "a tier of a window must have the limit's period, %s",
				  duration_format(window_ms).text);
	ret = check_unit(limit, node, is_size, err);
	return ret ?: node_blame(node, limit_check_class(limit, *rate, 0, err), err);
}

void rate_write(const struct field *field, struct writer *out)
{
	const struct class_spec *cls = field->value;

	if (field->limit->count != COUNT_OPEN_CONNECTIONS)
		write_plain(out, field->key->name,
			    rate_format(cls->rate, field->limit->count == COUNT_BYTES).text);
}

int burst_read(const struct field *field, const struct node *node, struct error *err)
{
	const struct limit *limit = field->limit;
	struct class_spec *cls = field->value;
	bool is_size;
	int ret;

	if (limit_is_window(limit))
		return node_error(node->key, err, "a window takes no burst");
	ret = amount_parse(node->text, &cls->burst, &is_size, err);
	if (ret)
		return node_blame(node, ret, err);
	if (!cls->burst && cls->rate.amount)
		return node_error(node, err,
				  "a burst of 0 would pass nothing; to mean that, set the rate to "
				  "0/s too");
	cls->has_burst = true;
	ret = check_unit(limit, node, is_size, err);
	return ret ?: node_blame(node, limit_check_class(limit, cls->rate, cls->burst, err), err);
}

void burst_write(const struct field *field, struct writer *out)
{
	const struct class_spec *cls = field->value;
	const struct limit *limit = field->limit;

	if (cls->has_burst && !limit_is_window(limit) && limit->count != COUNT_OPEN_CONNECTIONS)
		write_plain(out, field->key->name,
			    amount_format(cls->burst, limit->count == COUNT_BYTES).text);
}

int max_read(const struct field *field, const struct node *node, struct error *err)
{
	struct class_spec *cls = field->value;
	__u32 max = 0;
	int ret;

	if (field->limit->count != COUNT_OPEN_CONNECTIONS)
		return node_error(node->key, err, "\"max\" needs \"count: open-connections\"");
	ret = node_number(node, 0, MAX_OPEN, &max, err);
	cls->rate.period_ms = 1000;
	cls->burst = max;
	cls->has_burst = true;
	return ret;
}

void max_write(const struct field *field, struct writer *out)
{
	if (field->limit->count == COUNT_OPEN_CONNECTIONS)
		write_number(out, field->key->name,
			     ((const struct class_spec *)field->value)->burst);
}

int class_check_keys(const struct limit *limit, const struct node *map, struct error *err)
{
	static const char *const of_rates[] = { "rate", "burst", "algorithm", "shares" };
	bool open = limit->count == COUNT_OPEN_CONNECTIONS;

	for (size_t i = 0; open && i < ARRAY_SIZE(of_rates); i++)
		if (node_get(map, of_rates[i]))
			return node_error(node_get(map, of_rates[i])->key, err,
					  "open connections take \"max\", not \"%s\"", of_rates[i]);
	if (!node_get(map, open ? "max" : "rate"))
		return node_error(map, err, "the key \"%s\" is missing", open ? "max" : "rate");
	return 0;
}

/* NULL if there is no room. */
static struct class_spec *add_class(struct limit *limit, const struct node *node, struct error *err)
{
	if (limit->nr_classes == MAX_CLASSES) {
		node_error(node, err, "more than %d %s", MAX_CLASSES - 1,
			   limit->has_shares ? "shares" : "tiers");
		return NULL;
	}
	limit->classes[limit->nr_classes].rate.period_ms = limit->classes[0].rate.period_ms;
	return &limit->classes[limit->nr_classes++];
}

static void write_classes(const struct field *field, struct writer *out)
{
	const struct limit *limit = field->limit;

	write_block(out, field->key->name);
	for (int i = 1; i < limit->nr_classes; i++) {
		write_open(out, limit->has_shares ? NULL : limit->classes[i].name, '{');
		keys_write(field, &limit->classes[i], out);
		write_close(out, '}');
	}
	write_block_end(out);
}

const struct key tier_keys[] = {
	{ "rate", WHOLE_OBJECT, rate_read, rate_write },
	{ "burst", WHOLE_OBJECT, burst_read, burst_write },
	{ "max", WHOLE_OBJECT, max_read, max_write },
	{},
};

int tier_read(const struct field *field, const struct node *node, struct error *err)
{
	int group = class_check_keys(field->limit, node->parent->parent, err)
			    ?: group_lookup(field->policy, node->key, err);
	struct class_spec *cls = group < 0 ? NULL : add_class(field->limit, node->key, err);

	if (!cls)
		return -EINVAL;
	memcpy(cls->name, field->policy->groups[group].name, NAME_SIZE);
	cls->match.groups[0] = group;
	cls->match.group_count = 1;
	return keys_read(field, cls, node, err) ?: class_check_keys(field->limit, node, err);
}

void tiers_write(const struct field *field, struct writer *out)
{
	if (field->limit->nr_classes > 1 && !field->limit->has_shares)
		write_classes(field, out);
}

static int check_share_name(const struct field *field, const struct node *node, struct error *err)
{
	const struct class_spec *share = field->object;

	for (const struct class_spec *other = &field->limit->classes[1]; other < share; other++)
		if (!strcmp(other->name, share->name))
			return node_error(node, err, "there is already a share named \"%s\"",
					  share->name);
	return 0;
}

static int check_guarantees(const struct field *field, const struct node *node, struct error *err)
{
	const struct limit *limit = field->limit;
	struct rate_class classes[MAX_CLASSES] = {};

	for (int i = 0; i < limit->nr_classes; i++)
		classes[i].rate = limit->classes[i].rate.amount;
	if (guarantees_trim(limit, classes))
		return node_error(
			node, err, "the guarantees add up to more than the cap of %s",
			rate_format(limit->classes[0].rate, limit->count == COUNT_BYTES).text);
	return 0;
}

static void write_guarantee(const struct field *field, struct writer *out)
{
	const struct class_spec *share = field->value;

	if (share->rate.amount || share->rate.period_ms != field->limit->classes[0].rate.period_ms)
		rate_write(field, out);
}

const struct key share_keys[] = {
	{ "name", MEMBER(struct class_spec, name), NAME, .check = check_share_name,
	  .required = true },
	{ "match", MEMBER(struct class_spec, match), MAP_OF(match_keys), .check = match_check },
	{ "guarantee", WHOLE_OBJECT, rate_read, write_guarantee, .check = check_guarantees },
	{ "burst", WHOLE_OBJECT, burst_read, burst_write },
	{},
};

static int start_shares(struct limit *limit, const struct node *shares, struct error *err)
{
	if (!limit->classes[0].rate.period_ms || limit->count == COUNT_OPEN_CONNECTIONS)
		return class_check_keys(limit, shares->parent, err);
	if (limit->nr_classes > 1)
		return node_error(shares->key, err, "a limit has tiers or shares, not both");
	if (limit->algorithm != ALGORITHM_TOKEN_BUCKET)
		return node_error(shares->key, err, "shares need \"algorithm: token-bucket\"");
	limit->has_shares = true;
	return 0;
}

int share_read(const struct field *field, const struct node *node, struct error *err)
{
	struct limit *limit = field->limit;
	int ret = limit->has_shares ? 0 : start_shares(limit, node->key ? node : node->parent, err);
	struct class_spec *share = ret ? NULL : add_class(limit, node, err);
	bool last = node->key || !node->next;

	if (!share || keys_read(field, share, node, err))
		return -EINVAL;
	if (last && node_get(node, "match"))
		return node_error(node_get(node, "match")->key, err,
				  "the last share takes whatever is left, so it has no match");
	if (!last && match_is_empty(&share->match))
		return node_error(node, err, "every share but the last needs a match");
	return 0;
}

void shares_write(const struct field *field, struct writer *out)
{
	if (field->limit->has_shares)
		write_classes(field, out);
}

/* A rate that replaces the default takes the default burst with it. */
static int read_fragment_rate(const struct field *field, const struct node *node, struct error *err)
{
	struct class_spec *cls = field->value;

	cls->burst = 0;
	cls->has_burst = false;
	return rate_read(field, node, err);
}

const struct key fragment_keys[] = {
	{ "rate", WHOLE_OBJECT, read_fragment_rate, rate_write },
	{ "burst", WHOLE_OBJECT, burst_read, burst_write },
	{},
};
