/* The section `gate`. */
#include <string.h>

#include "policy/keys/keys.h"

#define IN_GATE(member) MEMBER(struct gate_section, member)
#define PASSES_NAME "passes"
#define PASS_PER_S 10
#define PASS_BURST 300

static int read_address(const struct field *field, const struct node *node, struct error *err)
{
	if (*node->text == '/')
		return snprintf(field->value, ENDPOINT_SIZE, "%s", node->text) < ENDPOINT_SIZE
			       ? 0
			       : node_error(node, err, "a socket's path has at most %d characters",
					    ENDPOINT_SIZE - 1);
	if (responder_occupies(&field->policy->responder, node->text) ||
	    endpoints_collide(node->text, field->policy->metrics.listen))
		return node_error(node, err, "%s is taken by \"metrics\" or \"responder\"",
				  node->text);
	return key_read_endpoint(field, node, err);
}

static int read_listen(const struct field *field, const struct node *node, struct error *err)
{
	struct gate_section *gate = field->object;

	gate->ports = web_ports;
	gate->listener.challenge.for_ms = DEFAULT_PASS_MS;
	gate->listener.challenge.difficulty = DEFAULT_DIFFICULTY;
	return read_address(field, node, err);
}

static int check_spoe(const struct field *field, const struct node *node, struct error *err)
{
	const struct gate_section *gate = field->object;

	if (endpoints_collide(gate->spoe, gate->listener.listen))
		return node_error(node, err, "%s is taken by \"listen\"", gate->spoe);
	return 0;
}

/* The program looks for a ban on each. */
static int check_ports(const struct field *field, const struct node *node, struct error *err)
{
	const struct ports *ports = field->value;
	int count = 0;

	for (int i = 0; i < ports->count; i++)
		count += ports->ranges[i].last - ports->ranges[i].first + 1;
	if (!count || count > MAX_PORT_RANGES)
		return node_error(node, err, "name the site's own ports, %d at most",
				  MAX_PORT_RANGES);
	return 0;
}

static int read_domain(const struct field *field, const struct node *node, struct error *err)
{
	if (node->text[strspn(node->text, "abcdefghijklmnopqrstuvwxyz0123456789.-")] ||
	    snprintf(field->value, field->key->size, "%s", node->text) >= (int)field->key->size)
		return node_error(node, err,
				  "\"%.64s\" is not a domain in lower case, such as example.org",
				  node->text);
	return 0;
}

static void write_ports(const struct field *field, struct writer *out)
{
	if (field->policy->gate.listener.listen[0])
		site_ports_write(field, out);
}

static const struct key gate_challenge_keys[] = {
	{ "for", IN_GATE(listener.challenge.for_ms), DURATION_IN(1000, 7 * 86400000),
	  .preset = DEFAULT_PASS_MS },
	{ "difficulty", IN_GATE(listener.challenge.difficulty), NUMBER(1, MAX_DIFFICULTY),
	  .preset = DEFAULT_DIFFICULTY },
	{ "page", IN_GATE(listener.challenge.page), PATH },
	{ "domain", IN_GATE(listener.challenge.domain), read_domain, key_write_text },
	{ "exempt", IN_GATE(exempt), PATTERNS(path_pattern_read) },
	{},
};

const struct key gate_keys[] = {
	{ "listen", IN_GATE(listener.listen), read_listen, key_write_text, .required = true },
	{ "spoe", IN_GATE(spoe), read_address, key_write_text, .check = check_spoe },
	{ "trusted", IN_GATE(trusted), prefixes_read, prefixes_write, .items = ITEMS_ANY,
	  .noun = "trusted peer" },
	{ "ports", IN_GATE(ports), key_read_ports, write_ports, .items = ITEMS_SOME,
	  .check = check_ports },
	{ "status", IN_GATE(listener.status), status_read, key_write_number,
	  .preset = DEFAULT_STATUS, .writes_preset = true },
	{ "page", IN_GATE(listener.page), PATH },
	{ "retry-after", IN_GATE(listener.retry_after_ms), DURATION, .check = retry_after_check,
	  .preset = DEFAULT_RETRY_AFTER_MS },
	{ "challenge", WHOLE_OBJECT, MAP_OF(gate_challenge_keys) },
	{},
};

static bool lacks_limit_on_passes(const struct policy *policy)
{
	bool challenges = false, limited = false;

	for (int i = 0; i < policy->limit_count; i++) {
		challenges |= policy->limits[i].action == ACTION_CHALLENGE;
		limited |= policy->limits[i].per_pass;
	}
	return challenges && !limited;
}

static int check_watch(const struct policy *policy, const struct node *document, struct error *err)
{
	const struct node *section = node_get(document, "watch");
	const struct watch_section *watch = &policy->watch;

	if (watch->log[0] && policy->gate.listener.status == 503 &&
	    (watch->overload.breaker_count || watch->overload.backpressure_count))
		return node_error(node_get(node_get(document, "gate"), "status"), err,
				  "a breaker or backpressure would take the gate's own 503s for "
				  "the origin's; use 429");
	if (watch->log[0] || !section || !section->first)
		return 0;
	if (!policy->gate.listener.listen[0])
		return node_error(section->key, err,
				  "\"watch\" needs \"log\", or else a \"gate\" to which nginx or "
				  "HAProxy reports its answers");
	if (node_get(section, "format"))
		return node_error(node_get(section, "format")->key, err,
				  "\"format\" is that of a log, and \"watch\" has no \"log\"");
	return 0;
}

static int add_limit_on_passes(struct policy *policy, const struct node *document,
			       struct error *err)
{
	struct limit *limit = &policy->limits[policy->limit_count];
	bool taken = policy_find_limit(policy, PASSES_NAME, err) >= 0;

	for (int i = 0; i < policy->watch.rule_count; i++)
		taken |= !strcmp(policy->watch.rules[i].name, PASSES_NAME);
	if (taken || policy->limit_count == MAX_LIMITS)
		return node_error(node_get(document, "limits")->key, err,
				  "a challenge needs a limit with \"per: pass\", and %s",
				  taken ? "its usual name, \"" PASSES_NAME "\", is taken"
					: "there is no room to add one");
	policy->limit_count++;
	limit_init(limit);
	strcpy(limit->name, PASSES_NAME);
	limit->at = AT_GATE;
	limit->count = COUNT_REQUESTS;
	limit->per_pass = true;
	limit->clustered = policy->cluster.name[0];
	limit->classes[0].rate = (struct rate){ PASS_PER_S, 1000 };
	limit->classes[0].burst = PASS_BURST;
	limit->classes[0].has_burst = true;
	return 0;
}

int gate_complete(const struct field *root, const struct node *document, struct error *err)
{
	struct policy *policy = root->policy;
	int ret = check_watch(policy, document, err);

	for (struct limit *it = policy->limits; it < policy->limits + policy->limit_count; it++)
		for (int i = 0; i < it->nr_classes; i++)
			request_match_fold_paths(&it->classes[i].match.request);
	if (ret || !lacks_limit_on_passes(policy))
		return ret;
	return add_limit_on_passes(policy, document, err);
}
