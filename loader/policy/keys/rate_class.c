/* Rates and bursts: a limit's own, and those of its tiers or shares. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "maps/conn_count.h"
#include "maps/rate_clock.h"
#include "policy/reader.h"

/* What @rate earns in @ms. */
static unsigned __int128 earned(struct rate rate, unsigned __int128 ms)
{
	return rate.amount * ms / rate.period_ms;
}

static __u64 at_least_a_packet(const struct limit *limit, const struct class_spec *cls,
			       unsigned __int128 burst, __u32 frame_bytes)
{
	__u64 packet = limit->count == COUNT_BYTES ? frame_bytes : 1;

	/* With less, a cap has no room to tell a guarantee from a loan. */
	if (limit->has_shares && cls == limit->classes)
		packet *= 3;
	return cls->rate.amount ? MAX(packet, MIN(burst, clock_max_burst(limit->count))) : 0;
}

static __u64 bucket_burst(const struct limit *limit, const struct class_spec *cls,
			  __u32 frame_bytes)
{
	bool leaky = limit->algorithm == ALGORITHM_LEAKY_BUCKET;

	if (cls->has_burst)
		return cls->burst;
	return at_least_a_packet(limit, cls, leaky ? 0 : earned(cls->rate, 1000), frame_bytes);
}

static __u64 share_burst(const struct limit *limit, const struct class_spec *share,
			 __u32 frame_bytes)
{
	const struct class_spec *cap = &limit->classes[0];
	unsigned __int128 burst = 0;

	if (cap->rate.amount) {
		/* The time that the cap takes to earn its burst, in which the share earns its. */
		unsigned __int128 ms = bucket_burst(limit, cap, frame_bytes);

		burst = earned(share->rate, ms * cap->rate.period_ms) / cap->rate.amount / 4;
	}
	return at_least_a_packet(limit, share, burst, frame_bytes);
}

__u64 limit_burst(const struct limit *limit, int cls, __u32 frame_bytes)
{
	if (limit_is_window(limit))
		return 0;
	if (limit->has_shares && cls && !limit->classes[cls].has_burst)
		return share_burst(limit, &limit->classes[cls], frame_bytes);
	return bucket_burst(limit, &limit->classes[cls], frame_bytes);
}

__u64 limit_max_burst(const struct limit *limit)
{
	return limit->count == COUNT_OPEN_CONNECTIONS ? MAX_OPEN : clock_max_burst(limit->count);
}

int limit_check_class(const struct limit *limit, struct rate rate, __u64 burst, struct error *err)
{
	struct rate most = { clock_max_rate(limit->count, rate.period_ms), rate.period_ms };
	bool bytes = limit->count == COUNT_BYTES;

	if (!rate.period_ms || rate.period_ms > MAX_PERIOD_MS)
		return error_set(err, -ERANGE, "the period of %s must be from 1ms to %s",
				 rate_format(rate, bytes).text,
				 duration_format(MAX_PERIOD_MS).text);
	if (limit_is_window(limit))
		most.amount = MIN(most.amount, MAX_WINDOW_COUNT);
	if (rate.amount > most.amount)
		return error_set(err, -ERANGE, "the rate %s is too high; the most is %s",
				 rate_format(rate, bytes).text, rate_format(most, bytes).text);
	if (limit_is_window(limit) && burst)
		return error_set(err, -EINVAL, "a window takes no burst");
	if (burst > limit_max_burst(limit))
		return error_set(err, -ERANGE, "the burst %s is too large; the most is %s",
				 amount_format(burst, bytes).text,
				 amount_format(limit_max_burst(limit), bytes).text);
	return 0;
}

static int check_unit(const struct limit *limit, const struct node *node, bool is_size,
		      struct error *err)
{
	if (is_size && limit->count != COUNT_BYTES)
		return node_error(node, err, "\"%.64s\" is a size, but the limit counts %s",
				  node->text, count_name(limit->count));
	return 0;
}

int rate_read(struct reader *reader, const struct node *node, struct error *err)
{
	struct limit *limit = reader->limit;
	struct rate *rate = &reader->cls->rate;
	__u32 window_ms = limit->classes[0].rate.period_ms;
	int ret = node_expect(node, NODE_SCALAR, err);
	bool is_size;

	if (ret)
		return ret;
	ret = limit_is_window(limit) ? rate_parse_whole(node->text, rate, &is_size, err)
				     : rate_parse(node->text, rate, &is_size, err);
	if (ret)
		return node_blame(node, ret, err);
	if (is_size && reader->count_open)
		limit->count = COUNT_BYTES;
	reader->count_open = false;
	if (limit_is_window(limit) && reader->cls != limit->classes && rate->period_ms != window_ms)
		return node_error(node, err, "a tier of a window must have the limit's period, %s",
				  duration_format(window_ms).text);
	ret = check_unit(limit, node, is_size, err);
	return ret ?: node_blame(node, limit_check_class(limit, *rate, 0, err), err);
}

int burst_read(struct reader *reader, const struct node *node, struct error *err)
{
	const struct limit *limit = reader->limit;
	struct class_spec *cls = reader->cls;
	int ret = node_expect(node, NODE_SCALAR, err);
	bool is_size;

	if (ret)
		return ret;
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

int max_read(struct reader *reader, const struct node *node, struct error *err)
{
	__u32 max = 0;
	int ret;

	if (reader->limit->count != COUNT_OPEN_CONNECTIONS)
		return node_error(node->key, err, "\"max\" needs \"count: open-connections\"");
	ret = node_number(node, 0, MAX_OPEN, &max, err);
	reader->cls->rate.period_ms = 1000;
	reader->cls->burst = max;
	reader->cls->has_burst = true;
	return ret;
}

int class_check_keys(const struct reader *reader, const struct node *map, struct error *err)
{
	static const char *const of_rates[] = { "rate", "burst", "algorithm", "shares" };
	bool open = reader->limit->count == COUNT_OPEN_CONNECTIONS;

	for (size_t i = 0; open && i < ARRAY_SIZE(of_rates); i++)
		if (node_get(map, of_rates[i]))
			return node_error(node_get(map, of_rates[i])->key, err,
					  "open connections take \"max\", not \"%s\"", of_rates[i]);
	if (!node_get(map, open ? "max" : "rate"))
		return node_error(map, err, "the key \"%s\" is missing", open ? "max" : "rate");
	return 0;
}

static int add_class(struct reader *reader, const struct node *node, struct error *err)
{
	struct limit *limit = reader->limit;

	if (limit->nr_classes == MAX_CLASSES)
		return node_error(node, err, "more than %d %s", MAX_CLASSES - 1,
				  limit->has_shares ? "shares" : "tiers");
	reader->cls = &limit->classes[limit->nr_classes++];
	reader->cls->rate.period_ms = limit->classes[0].rate.period_ms;
	return 0;
}

static int read_tier(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "rate", rate_read },
		{ "burst", burst_read },
		{ "max", max_read },
		{},
	};
	int group = group_lookup(reader, node->key, err);
	int ret = group < 0 ? group : add_class(reader, node->key, err);

	if (ret)
		return ret;
	memcpy(reader->cls->name, reader->policy->groups[group].name, NAME_SIZE);
	reader->cls->match.groups[0] = group;
	reader->cls->match.group_count = 1;
	return node_read_keys(reader, node, keys, err) ?: class_check_keys(reader, node, err);
}

int tiers_read(struct reader *reader, const struct node *node, struct error *err)
{
	return class_check_keys(reader, node->parent, err)
		       ?: node_read_named(reader, node, read_tier, err);
}

static int read_share_name(struct reader *reader, const struct node *node, struct error *err)
{
	int ret = node_name(node, reader->cls->name, err);

	for (struct class_spec *cls = &reader->limit->classes[1]; !ret && cls < reader->cls; cls++)
		if (!strcmp(cls->name, reader->cls->name))
			ret = node_error(node, err, "there is already a share named \"%s\"",
					 cls->name);
	return ret;
}

static int read_guarantee(struct reader *reader, const struct node *node, struct error *err)
{
	const struct limit *limit = reader->limit;
	struct rate cap = limit->classes[0].rate;
	/* Over 2^32 of the cap's periods, no guarantee loses anything that matters to rounding. */
	unsigned __int128 ms = (unsigned __int128)cap.period_ms << 32, sum = 0;
	int ret = rate_read(reader, node, err);

	if (ret)
		return ret;
	for (int cls = 1; cls < limit->nr_classes; cls++)
		sum += earned(limit->classes[cls].rate, ms);
	if (sum > (unsigned __int128)cap.amount << 32)
		return node_error(node, err, "the guarantees add up to more than the cap of %s",
				  rate_format(cap, limit->count == COUNT_BYTES).text);
	return 0;
}

static int read_share(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "name", read_share_name, .required = true },
		{ "match", match_read },
		{ "guarantee", read_guarantee },
		{ "burst", burst_read },
		{},
	};
	bool last = node->key || !node->next;
	int ret = add_class(reader, node, err) ?: node_read_keys(reader, node, keys, err);

	if (ret)
		return ret;
	if (last && node_get(node, "match"))
		return node_error(node_get(node, "match")->key, err,
				  "the last share takes whatever is left, so it has no match");
	if (!last && match_is_empty(&reader->cls->match))
		return node_error(node, err, "every share but the last needs a match");
	return 0;
}

int shares_read(struct reader *reader, const struct node *node, struct error *err)
{
	struct limit *limit = reader->limit;

	if (!limit->classes[0].rate.period_ms || limit->count == COUNT_OPEN_CONNECTIONS)
		return class_check_keys(reader, node->parent, err);
	if (limit->nr_classes > 1)
		return node_error(node->key, err, "a limit has tiers or shares, not both");
	if (limit->algorithm != ALGORITHM_TOKEN_BUCKET)
		return node_error(node->key, err, "shares need \"algorithm: token-bucket\"");
	limit->has_shares = true;
	return node_read_some(reader, node, read_share, err);
}

/* A rate that replaces the default takes the default burst with it. */
static int read_fragment_rate(struct reader *reader, const struct node *node, struct error *err)
{
	reader->cls->burst = 0;
	reader->cls->has_burst = false;
	return rate_read(reader, node, err);
}

int fragments_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "rate", read_fragment_rate },
		{ "burst", burst_read },
		{},
	};

	reader->limit = &reader->policy->fragments;
	reader->cls = reader->limit->classes;
	return node_read_keys(reader, node, keys, err);
}
