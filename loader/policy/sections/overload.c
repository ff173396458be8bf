/* The keys of a breaker and of backpressure. */
#include <string.h>

#include "policy/keys/keys.h"

#define IN_BREAKER(member) MEMBER(struct breaker_rule, member)
#define IN_BACKPRESSURE(member) MEMBER(struct backpressure_rule, member)
#define MAX_LATENCY_MS 60000 /* the watcher tells no longer ones apart */
#define MIN_SPAN_MS 1000     /* the log lags, and is read ten times a second */
#define MAX_SPAN_MS 3600000
#define MAX_THRESHOLD 1000000

static int read_percent(const struct field *field, const struct node *node, struct error *err)
{
	char digits[4], sign, extra;
	__u64 value;

	if (sscanf(node->text, "%3[0-9] %c %c", digits, &sign, &extra) != 2 || sign != '%' ||
	    !digits_parse(digits, 100, &value) || !value)
		return node_error(node, err,
				  "\"%.64s\" is not a whole percentage from 1%% to 100%%",
				  node->text);
	*(__u32 *)field->value = value;
	return 0;
}

static void write_percent(const struct field *field, struct writer *out)
{
	char text[16];

	snprintf(text, sizeof(text), "%u%%", *(__u32 *)field->value);
	write_plain(out, field->key->name, text);
}

/* Both kinds of rule start with the index of their limit, and an allowance with its percentage. */
static const struct limit *limit_of(const struct field *field)
{
	return &field->policy->limits[*(int *)field->object];
}

static int read_allowance(const struct field *field, const struct node *node, struct error *err)
{
	const struct limit *limit = limit_of(field);
	struct allowance *allowance = field->value;
	bool is_size;
	int ret;

	*allowance = (struct allowance){};
	if (strchr(node->text, '%') || limit->count == COUNT_OPEN_CONNECTIONS)
		return read_percent(field, node, err);
	ret = rate_parse(node->text, &allowance->rate, &is_size, err);
	if (ret)
		return node_blame(node, ret, err);
	if (is_size != (limit->count == COUNT_BYTES))
		return node_error(node, err, "the limit %s counts %s, and this rate does not",
				  limit->name, count_names[limit->count]);
	if (!allowance->rate.amount)
		return node_error(node, err, "at a rate of 0, no request could show a recovery");
	return 0;
}

static void write_allowance(const struct field *field, struct writer *out)
{
	const struct allowance *allowance = field->value;

	if (allowance->percent)
		write_percent(field, out);
	else
		write_plain(
			out, field->key->name,
			rate_format(allowance->rate, limit_of(field)->count == COUNT_BYTES).text);
}

static int read_limit(const struct field *field, const struct node *node, struct error *err)
{
	const struct node *rule = node->parent, *list = rule->parent;
	int ret;

	for (const struct node *other = list->first; list->kind == NODE_LIST && other != rule;
	     other = other->next)
		if (!strcmp(node_get(other, "limit")->text, node->text))
			return node_error(node, err, "the limit %s is in this list twice",
					  node->text);
	ret = *(int *)field->value = policy_find_limit(field->policy, node->text, err);
	return ret < 0 ? node_blame(node, ret, err) : 0;
}

static void write_limit(const struct field *field, struct writer *out)
{
	write_string(out, field->key->name, limit_of(field)->name);
}

static int preset_trickle(const struct field *field, const struct node *node, struct error *err)
{
	enum count count = limit_of(field)->count;
	struct breaker_rule *rule = field->object;

	if (count == COUNT_BYTES || count == COUNT_OPEN_CONNECTIONS)
		rule->trickle.percent = 5;
	else
		rule->trickle.rate = (struct rate){ 5, 1000 };
	return 0;
}

const struct key breaker_keys[] = {
	{ "limit", IN_BREAKER(limit), read_limit, write_limit, .check = preset_trickle,
	  .required = true },
	{ "errors", IN_BREAKER(error_percent), read_percent, write_percent, .preset = 50 },
	{ "slow", IN_BREAKER(slow_ms), DURATION_IN(1, MAX_LATENCY_MS) },
	{ "within", IN_BREAKER(within_ms), DURATION_IN(MIN_SPAN_MS, MAX_SPAN_MS), .preset = 10000,
	  .writes_preset = true },
	{ "min-requests", IN_BREAKER(min_requests), NUMBER(1, MAX_THRESHOLD), .preset = 20,
	  .writes_preset = true },
	{ "cooldown", IN_BREAKER(cooldown_ms), DURATION_IN(MIN_SPAN_MS, MAX_SPAN_MS),
	  .preset = 5000, .writes_preset = true },
	{ "trickle", IN_BREAKER(trickle), read_allowance, write_allowance },
	{},
};

/* A rule is counted once it is whole. No more can be than there are limits. */
int breaker_read(const struct field *field, const struct node *node, struct error *err)
{
	struct overload_section *section = field->value;
	struct breaker_rule rule = {};
	int ret = keys_read(field, &rule, node, err);

	if (!ret)
		section->breakers[section->breaker_count++] = rule;
	return ret;
}

void breakers_write(const struct field *field, struct writer *out)
{
	const struct overload_section *section = field->value;

	keys_write_list(field, section->breakers, sizeof(struct breaker_rule),
			section->breaker_count, out);
}

const struct key backpressure_keys[] = {
	{ "limit", IN_BACKPRESSURE(limit), read_limit, write_limit, .required = true },
	{ "latency", IN_BACKPRESSURE(latency_ms), DURATION_IN(1, MAX_LATENCY_MS) },
	{ "accept-queue", IN_BACKPRESSURE(accept_queue), NUMBER(1, MAX_THRESHOLD) },
	{ "floor", IN_BACKPRESSURE(floor), read_allowance, write_allowance },
	{},
};

int backpressure_read(const struct field *field, const struct node *node, struct error *err)
{
	struct overload_section *section = field->value;
	struct backpressure_rule rule = { .floor.percent = 10 };
	int ret = keys_read(field, &rule, node, err);

	if (ret)
		return ret;
	if (!rule.latency_ms && !rule.accept_queue)
		return node_error(node, err, "backpressure needs \"latency\" or \"accept-queue\"");
	section->backpressures[section->backpressure_count++] = rule;
	return 0;
}

void backpressures_write(const struct field *field, struct writer *out)
{
	const struct overload_section *section = field->value;

	if (!section->backpressure_count)
		return;
	write_block(out, field->key->name);
	for (int i = 0; i < section->backpressure_count; i++) {
		write_open(out, NULL, '{');
		keys_write(field, &section->backpressures[i], out);
		write_close(out, '}');
	}
	write_block_end(out);
}
