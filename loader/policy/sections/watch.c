/* The section `watch`, and its rules. */
#include <string.h>

#include "base/util.h"
#include "policy/sections/watch_match.h"

/* Keeps a bucket's arithmetic within 64 bits. */
#define MAX_REFILL_NS (3650ULL * 86400 * NS_PER_S)

static const struct ports web_ports = { { { 80, 80 }, { 443, 443 } }, 2 };

__u64 rule_interval_ns(const struct rule *rule)
{
	return rule->rate.amount ? rule->rate.period_ms * NS_PER_MS / rule->rate.amount : 0;
}

static __u32 default_burst(struct rate rate)
{
	return rate.amount ? MAX(rate.amount * 1000 / rate.period_ms, 1) : 0;
}

/* A ban names what earned it, so rules and limits draw on the same names. */
static int read_name(struct reader *reader, const struct node *node, struct error *err)
{
	struct rule *rule = reader_rule(reader);
	int ret = node_name(node, rule->name, err);

	if (ret)
		return ret;
	if (policy_find_limit(reader->policy, rule->name, &(struct error){}) >= 0)
		return node_error(node, err, "there is already a limit named \"%s\"", rule->name);
	for (const struct rule *other = reader->policy->watch.rules; other < rule; other++)
		if (!strcmp(other->name, rule->name))
			return node_error(node, err, "there is already a rule named \"%s\"",
					  rule->name);
	return 0;
}

static int read_rate(struct reader *reader, const struct node *node, struct error *err)
{
	struct rule *rule = reader_rule(reader);
	bool is_size = false;
	int ret = node_expect(node, NODE_SCALAR, err)
			  ?: node_blame(node, rate_parse(node->text, &rule->rate, &is_size, err),
					err);

	if (ret)
		return ret;
	if (is_size)
		return node_error(node, err, "a rule counts requests, not bytes");
	if (rule->rate.amount > (__u64)rule->rate.period_ms * (MAX_RULE_PER_S / 1000))
		return node_error(node, err, "a rule's rate is at most %d/s", MAX_RULE_PER_S);
	rule->burst = default_burst(rule->rate);
	return 0;
}

static int read_burst(struct reader *reader, const struct node *node, struct error *err)
{
	struct rule *rule = reader_rule(reader);
	int ret = node_number(node, 0, MAX_RULE_BURST, &rule->burst, err);

	if (ret)
		return ret;
	if (!rule->burst != !rule->rate.amount)
		return node_error(node, err,
				  "a rate and a burst of 0 go together, and penalise the first "
				  "request that matches");
	if (rule->burst && rule_interval_ns(rule) > MAX_REFILL_NS / rule->burst)
		return node_error(node, err, "this burst would take over ten years to earn");
	return 0;
}

static int read_ban(struct reader *reader, const struct node *node, struct error *err)
{
	return node_duration(node, &reader_rule(reader)->for_ms, err);
}

static int read_join(struct reader *reader, const struct node *node, struct error *err)
{
	int group = penalty_read_group(reader, node, err);

	if (group < 0)
		return group;
	snprintf(reader_rule(reader)->join, NAME_SIZE, "%s", reader->policy->groups[group].name);
	return 0;
}

static int read_for(struct reader *reader, const struct node *node, struct error *err)
{
	return penalty_read_term(node, &reader_rule(reader)->for_ms, err);
}

static int read_penalty(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "ban", read_ban },
		{ "join", read_join },
		{ "for", read_for },
		{},
	};
	int ret = node_read_keys(reader, node, keys, err);

	if (!ret && !reader_rule(reader)->for_ms)
		return node_error(node, err, "a penalty needs \"ban\", or \"join\" with \"for\"");
	return ret;
}

static int read_port(struct reader *reader, const struct node *node, struct error *err)
{
	/* "all" makes sense only by itself. */
	bool alone = node->key || node->parent->first == node->parent->last;
	struct ports *ports = &reader_rule(reader)->ports;
	int ret = node_expect(node, NODE_SCALAR, err);

	return ret
		       ?: node_blame(node,
				     (alone ? ports_parse(node->text, ports, err)
					    : ports_add(ports, node->text, err)),
				     err);
}

static int read_ports(struct reader *reader, const struct node *node, struct error *err)
{
	if (reader_rule(reader)->join[0])
		return node_error(node->key, err,
				  "\"ports\" is what a ban covers, and this rule does not ban");
	reader_rule(reader)->ports = (struct ports){};
	return node_read_some(reader, node, read_port, err);
}

static int read_observe(struct reader *reader, const struct node *node, struct error *err)
{
	return node_bool(node, &reader_rule(reader)->observe, err);
}

static int read_rule(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "name", read_name, .required = true },
		{ "match", line_match_read },
		{ "rate", read_rate, .required = true },
		{ "burst", read_burst },
		{ "penalty", read_penalty, .required = true },
		{ "ports", read_ports },
		{ "observe", read_observe },
		{},
	};
	struct watch_section *watch = &reader->policy->watch;

	if (watch->rule_count == MAX_RULES)
		return node_error(node, err, "more than %d rules", MAX_RULES);
	watch->rules[watch->rule_count++].ports = web_ports;
	return node_read_keys(reader, node, keys, err);
}

static int read_rules(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_list(reader, node, read_rule, err);
}

static int read_log(struct reader *reader, const struct node *node, struct error *err)
{
	return node_path(reader, node, reader->policy->watch.log, err);
}

int watch_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "log", read_log, .required = true },
		{ "rules", read_rules },
		{ "breaker", breakers_read },
		{ "backpressure", backpressures_read },
		{},
	};

	return node_read_keys(reader, node, keys, err);
}

static void write_rule(struct writer *writer, const struct rule *rule)
{
	write_block_item(writer);
	write_string(writer, "name", rule->name);
	line_match_write(writer, &rule->match);
	write_plain(writer, "rate", rate_format(rule->rate, false).text);
	if (rule->burst != default_burst(rule->rate))
		write_number(writer, "burst", rule->burst);
	write_open(writer, "penalty", '{');
	if (rule->join[0])
		write_string(writer, "join", rule->join);
	write_plain(writer, rule->join[0] ? "for" : "ban", duration_format(rule->for_ms).text);
	write_close(writer, '}');
	if (!rule->ports.count)
		write_plain(writer, "ports", "all");
	else if (memcmp(&rule->ports, &web_ports, sizeof(web_ports)) != 0)
		write_ports(writer, "ports", &rule->ports);
	if (rule->observe)
		write_plain(writer, "observe", "true");
	write_block_end(writer);
}

void watch_write(struct writer *writer, const struct policy *policy)
{
	const struct watch_section *watch = &policy->watch;

	if (!watch->log[0])
		return;
	write_block(writer, "watch");
	write_string(writer, "log", watch->log);
	if (watch->rule_count) {
		write_block(writer, "rules");
		for (int i = 0; i < watch->rule_count; i++)
			write_rule(writer, &watch->rules[i]);
		write_block_end(writer);
	}
	overload_write(writer, policy);
	write_block_end(writer);
}
