#include <string.h>

#include "policy/sections/sections.h"

#define MAX_LATENCY_MS 60000 /* the watcher tells no longer ones apart */
#define MIN_SPAN_MS 1000     /* the log lags, and is read ten times a second */
#define MAX_SPAN_MS 3600000
#define MAX_THRESHOLD 1000000

/* The rules that are being read. Each is counted once it is whole. */
static struct breaker_rule *breaker_of(const struct reader *reader)
{
	struct overload_section *origin = &reader->policy->watch.origin;

	return &origin->breakers[origin->breaker_count];
}

static struct backpressure_rule *backpressure_of(const struct reader *reader)
{
	struct overload_section *origin = &reader->policy->watch.origin;

	return &origin->backpressures[origin->backpressure_count];
}

static int node_percent(const struct node *node, __u32 *percent, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);
	char digits[4], sign, extra;
	__u64 value;

	if (ret)
		return ret;
	if (sscanf(node->text, "%3[0-9] %c %c", digits, &sign, &extra) != 2 || sign != '%' ||
	    !digits_parse(digits, 100, &value) || !value)
		return node_error(node, err,
				  "\"%.64s\" is not a whole percentage from 1%% to 100%%",
				  node->text);
	*percent = value;
	return 0;
}

static int node_duration_in(const struct node *node, __u64 min_ms, __u64 max_ms, __u64 *ms,
			    struct error *err)
{
	int ret = node_duration(node, ms, err);

	if (!ret && (*ms < min_ms || *ms > max_ms))
		return node_error(node, err, "\"%s\" must be from %s to %s", node->key->text,
				  duration_format(min_ms).text, duration_format(max_ms).text);
	return ret;
}

static int node_allowance(const struct node *node, const struct limit *limit,
			  struct allowance *allowance, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);
	bool is_size;

	*allowance = (struct allowance){};
	if (ret)
		return ret;
	if (strchr(node->text, '%') || limit->count == COUNT_OPEN_CONNECTIONS)
		return node_percent(node, &allowance->percent, err);
	ret = rate_parse(node->text, &allowance->rate, &is_size, err);
	if (ret)
		return node_blame(node, ret, err);
	if (is_size != (limit->count == COUNT_BYTES))
		return node_error(node, err, "the limit %s counts %s, and this rate does not",
				  limit->name, count_name(limit->count));
	if (!allowance->rate.amount)
		return node_error(node, err, "at a rate of 0, no request could show a recovery");
	return 0;
}

/* The index of the limit that a rule names, unless a rule before it in the list names it too. */
static int node_limit(const struct reader *reader, const struct node *node, struct error *err)
{
	const struct node *rule = node->parent, *list = rule->parent;
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	for (const struct node *other = list->first; list->kind == NODE_LIST && other != rule;
	     other = other->next)
		if (!strcmp(node_get(other, "limit")->text, node->text))
			return node_error(node, err, "the limit %s is in this list twice",
					  node->text);
	ret = policy_find_limit(reader->policy, node->text, err);
	return ret < 0 ? node_blame(node, ret, err) : ret;
}

static int read_breaker_limit(struct reader *reader, const struct node *node, struct error *err)
{
	int limit = node_limit(reader, node, err);
	enum count count;

	if (limit < 0)
		return limit;
	*breaker_of(reader) = (struct breaker_rule){ .limit = limit,
						     .error_percent = 50,
						     .within_ms = 10000,
						     .min_requests = 20,
						     .cooldown_ms = 5000,
						     .trickle.rate = { 5, 1000 } };
	count = reader->policy->limits[limit].count;
	if (count == COUNT_BYTES || count == COUNT_OPEN_CONNECTIONS)
		breaker_of(reader)->trickle = (struct allowance){ .percent = 5 };
	return 0;
}

static int read_errors(struct reader *reader, const struct node *node, struct error *err)
{
	return node_percent(node, &breaker_of(reader)->error_percent, err);
}

static int read_slow(struct reader *reader, const struct node *node, struct error *err)
{
	return node_duration_in(node, 1, MAX_LATENCY_MS, &breaker_of(reader)->slow_ms, err);
}

static int read_within(struct reader *reader, const struct node *node, struct error *err)
{
	return node_duration_in(node, MIN_SPAN_MS, MAX_SPAN_MS, &breaker_of(reader)->within_ms,
				err);
}

static int read_min_requests(struct reader *reader, const struct node *node, struct error *err)
{
	return node_number(node, 1, MAX_THRESHOLD, &breaker_of(reader)->min_requests, err);
}

static int read_cooldown(struct reader *reader, const struct node *node, struct error *err)
{
	return node_duration_in(node, MIN_SPAN_MS, MAX_SPAN_MS, &breaker_of(reader)->cooldown_ms,
				err);
}

static int read_trickle(struct reader *reader, const struct node *node, struct error *err)
{
	struct breaker_rule *rule = breaker_of(reader);

	return node_allowance(node, &reader->policy->limits[rule->limit], &rule->trickle, err);
}

static int read_breaker(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "limit", read_breaker_limit, .required = true },
		{ "errors", read_errors },
		{ "slow", read_slow },
		{ "within", read_within },
		{ "min-requests", read_min_requests },
		{ "cooldown", read_cooldown },
		{ "trickle", read_trickle },
		{},
	};
	int ret = node_read_keys(reader, node, keys, err);

	reader->policy->watch.origin.breaker_count += !ret;
	return ret;
}

int breakers_read(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_breaker, err);
}

static int read_pressed_limit(struct reader *reader, const struct node *node, struct error *err)
{
	int limit = node_limit(reader, node, err);

	if (limit < 0)
		return limit;
	*backpressure_of(reader) = (struct backpressure_rule){ limit, .floor.percent = 10 };
	return 0;
}

static int read_latency(struct reader *reader, const struct node *node, struct error *err)
{
	return node_duration_in(node, 1, MAX_LATENCY_MS, &backpressure_of(reader)->latency_ms, err);
}

static int read_accept_queue(struct reader *reader, const struct node *node, struct error *err)
{
	return node_number(node, 1, MAX_THRESHOLD, &backpressure_of(reader)->accept_queue, err);
}

static int read_floor(struct reader *reader, const struct node *node, struct error *err)
{
	struct backpressure_rule *rule = backpressure_of(reader);

	return node_allowance(node, &reader->policy->limits[rule->limit], &rule->floor, err);
}

static int read_backpressure(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "limit", read_pressed_limit, .required = true },
		{ "latency", read_latency },
		{ "accept-queue", read_accept_queue },
		{ "floor", read_floor },
		{},
	};
	const struct backpressure_rule *rule = backpressure_of(reader);
	int ret = node_read_keys(reader, node, keys, err);

	if (ret)
		return ret;
	if (!rule->latency_ms && !rule->accept_queue)
		return node_error(node, err, "backpressure needs \"latency\" or \"accept-queue\"");
	reader->policy->watch.origin.backpressure_count++;
	return 0;
}

int backpressures_read(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_backpressure, err);
}

static void write_percent(struct writer *writer, const char *key, __u32 percent)
{
	char text[16];

	snprintf(text, sizeof(text), "%u%%", percent);
	write_plain(writer, key, text);
}

static void write_allowance(struct writer *writer, const char *key, const struct limit *limit,
			    struct allowance allowance)
{
	if (allowance.percent)
		write_percent(writer, key, allowance.percent);
	else
		write_plain(writer, key,
			    rate_format(allowance.rate, limit->count == COUNT_BYTES).text);
}

static void write_breaker(struct writer *writer, const struct limit *limit,
			  const struct breaker_rule *rule)
{
	write_block_item(writer);
	write_string(writer, "limit", limit->name);
	write_percent(writer, "errors", rule->error_percent);
	if (rule->slow_ms)
		write_plain(writer, "slow", duration_format(rule->slow_ms).text);
	write_plain(writer, "within", duration_format(rule->within_ms).text);
	write_number(writer, "min-requests", rule->min_requests);
	write_plain(writer, "cooldown", duration_format(rule->cooldown_ms).text);
	write_allowance(writer, "trickle", limit, rule->trickle);
	write_block_end(writer);
}

static void write_backpressure(struct writer *writer, const struct limit *limit,
			       const struct backpressure_rule *rule)
{
	write_open(writer, NULL, '{');
	write_string(writer, "limit", limit->name);
	if (rule->latency_ms)
		write_plain(writer, "latency", duration_format(rule->latency_ms).text);
	if (rule->accept_queue)
		write_number(writer, "accept-queue", rule->accept_queue);
	write_allowance(writer, "floor", limit, rule->floor);
	write_close(writer, '}');
}

void overload_write(struct writer *writer, const struct policy *policy)
{
	const struct overload_section *origin = &policy->watch.origin;

	if (origin->breaker_count) {
		write_block(writer, "breaker");
		for (int i = 0; i < origin->breaker_count; i++)
			write_breaker(writer, &policy->limits[origin->breakers[i].limit],
				      &origin->breakers[i]);
		write_block_end(writer);
	}
	if (origin->backpressure_count) {
		write_block(writer, "backpressure");
		for (int i = 0; i < origin->backpressure_count; i++)
			write_backpressure(writer, &policy->limits[origin->backpressures[i].limit],
					   &origin->backpressures[i]);
		write_block_end(writer);
	}
}
