/* The section `watch`, and its rules. */
#include <string.h>

#include "base/util.h"
#include "policy/keys/keys.h"

#define IN_RULE(member) MEMBER(struct rule, member)
/* Keeps a bucket's arithmetic within 64 bits. */
#define MAX_REFILL_NS (3650ULL * 86400 * NS_PER_S)

const struct ports web_ports = { { { 80, 80 }, { 443, 443 } }, 2 };

bool watch_is_on(const struct watch_section *watch)
{
	return watch->log[0] || watch->rule_count || watch->overload.breaker_count ||
	       watch->overload.backpressure_count;
}

bool watch_reads_answers(const struct watch_section *watch)
{
	return !watch->log[0] && watch_is_on(watch);
}

__u64 rule_interval_ns(const struct rule *rule)
{
	return rule->rate.amount ? rule->rate.period_ms * NS_PER_MS / rule->rate.amount : 0;
}

bool rule_takes_status(const struct rule *rule, unsigned int status)
{
	return !rule->match.by_status || (status <= MAX_STATUS && rule->match.statuses[status]);
}

__u32 rule_needs(const struct rule *rule)
{
	return request_match_needs(&rule->match.request) | rule->match.by_status << LOG_STATUS;
}

static __u32 default_burst(struct rate rate)
{
	return rate.amount ? MAX(rate.amount * 1000 / rate.period_ms, 1) : 0;
}

/* A ban names what earned it, so rules and limits draw on the same names. */
static int check_name(const struct field *field, const struct node *node, struct error *err)
{
	struct rule *rule = field->object;

	if (policy_find_limit(field->policy, rule->name, &(struct error){}) >= 0)
		return node_error(node, err, "there is already a limit named \"%s\"", rule->name);
	for (const struct rule *other = field->policy->watch.rules; other < rule; other++)
		if (!strcmp(other->name, rule->name))
			return node_error(node, err, "there is already a rule named \"%s\"",
					  rule->name);
	return 0;
}

static int read_rate(const struct field *field, const struct node *node, struct error *err)
{
	struct rule *rule = field->object;
	bool is_size = false;
	int ret = node_blame(node, rate_parse(node->text, &rule->rate, &is_size, err), err);

	if (ret)
		return ret;
	if (is_size)
		return node_error(node, err, "a rule counts requests, not bytes");
	if (rule->rate.amount > (__u64)rule->rate.period_ms * (MAX_RULE_PER_S / 1000))
		return node_error(node, err, "a rule's rate is at most %d/s", MAX_RULE_PER_S);
	rule->burst = default_burst(rule->rate);
	return 0;
}

static void write_rate(const struct field *field, struct writer *out)
{
	write_plain(out, field->key->name, rate_format(*(struct rate *)field->value, false).text);
}

static int check_burst(const struct field *field, const struct node *node, struct error *err)
{
	struct rule *rule = field->object;

	if (!rule->burst != !rule->rate.amount)
		return node_error(node, err,
				  "a rate and a burst of 0 go together, and penalise the first "
				  "request that matches");
	if (rule->burst && rule_interval_ns(rule) > MAX_REFILL_NS / rule->burst)
		return node_error(node, err, "this burst would take over ten years to earn");
	return 0;
}

static void write_burst(const struct field *field, struct writer *out)
{
	const struct rule *rule = field->object;

	if (rule->burst != default_burst(rule->rate))
		key_write_number(field, out);
}

static int read_penalty_group(const struct field *field, const struct node *node, struct error *err)
{
	int group = penalty_read_group(field->policy, node, err);

	return group < 0 ? group : key_read_name(field, node, err);
}

/* "ban" and "for" fill the same member, and only the one that the rule has is written. */
static void write_term(const struct field *field, struct writer *out)
{
	const struct rule *rule = field->object;
	const char *term = rule->group[0] ? "for" : "ban";

	if (!strcmp(field->key->name, term))
		key_write_duration(field, out);
}

static const struct key rule_penalty_keys[] = {
	{ "ban", IN_RULE(for_ms), key_read_duration, write_term },
	{ "join", IN_RULE(group), read_penalty_group, key_write_text },
	{ "for", IN_RULE(for_ms), key_read_duration, write_term, .check = penalty_check_for },
	{ "close", IN_RULE(close), BOOLEAN },
	{},
};

static int check_penalty(const struct field *field, const struct node *node, struct error *err)
{
	if (!((const struct rule *)field->object)->for_ms)
		return node_error(node, err, "a penalty needs \"ban\", or \"join\" with \"for\"");
	return 0;
}

static int check_bans(const struct field *field, const struct node *node, struct error *err)
{
	if (((const struct rule *)field->object)->group[0])
		return node_error(node->key, err,
				  "\"ports\" is what a ban covers, and this rule does not ban");
	return 0;
}

void site_ports_write(const struct field *field, struct writer *out)
{
	const struct ports *ports = field->value;

	if (!ports->count)
		write_plain(out, field->key->name, "all");
	else if (memcmp(ports, &web_ports, sizeof(web_ports)) != 0)
		key_write_ports(field, out);
}

static const struct key rule_keys[] = {
	{ "name", IN_RULE(name), NAME, .check = check_name, .required = true },
	{ "match", IN_RULE(match), MAP_OF(line_match_keys) },
	{ "rate", IN_RULE(rate), read_rate, write_rate, .required = true },
	{ "burst", IN_RULE(burst), key_read_number, write_burst, .max = MAX_RULE_BURST,
	  .check = check_burst },
	{ "penalty", WHOLE_OBJECT, MAP_OF(rule_penalty_keys), .check = check_penalty,
	  .required = true },
	{ "ports", IN_RULE(ports), key_read_ports, site_ports_write, .items = ITEMS_SOME,
	  .check = check_bans },
	{ "observe", IN_RULE(observe), BOOLEAN },
	{},
};

static int read_rule(const struct field *field, const struct node *node, struct error *err)
{
	struct watch_section *watch = field->object;

	if (watch->rule_count == MAX_RULES)
		return node_error(node, err, "more than %d rules", MAX_RULES);
	watch->rules[watch->rule_count].ports = web_ports;
	return keys_read(field, &watch->rules[watch->rule_count++], node, err);
}

static void write_rules(const struct field *field, struct writer *out)
{
	const struct watch_section *watch = field->object;

	keys_write_list(field, watch->rules, sizeof(struct rule), watch->rule_count, out);
}

/* A map of JSON fields is kept as the text that --log-format takes. */
static int read_format(const struct field *field, const struct node *node, struct error *err)
{
	int ret = node->kind == NODE_MAP && node->first ? 0 : node_expect(node, NODE_SCALAR, err);
	struct log_parser *parser = NULL;
	char *text;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));

	for (const struct node *it = node->first; !ret && it; it = it->next)
		if (!(ret = node_expect(it, NODE_SCALAR, err)))
			fprintf(out, "%s%s: %s%s", it == node->first ? "{" : ", ", it->key->text,
				it->text, it->next ? "" : "}");
	fputs(node->text ?: "", out);
	fclose(out);
	if (!ret)
		ret = node_blame(node, log_parser_new(text, &parser, err), err);
	snprintf(field->value, LOG_FORMAT_SIZE, "%s", text);
	free(parser);
	free(text);
	return ret;
}

const struct key watch_keys[] = {
	{ "log", MEMBER(struct watch_section, log), PATH },
	{ "format", MEMBER(struct watch_section, format), read_format, key_write_text,
	  .keys = (const struct key[]){ {} } },
	{ "rules", WHOLE_OBJECT, read_rule, write_rules, .items = ITEMS_ANY, .keys = rule_keys },
	{ "breaker", MEMBER(struct watch_section, overload), breaker_read, breakers_write,
	  .items = ITEMS_ANY, .keys = breaker_keys },
	{ "backpressure", MEMBER(struct watch_section, overload), backpressure_read,
	  backpressures_write, .items = ITEMS_ANY, .keys = backpressure_keys },
	{},
};
