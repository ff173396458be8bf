/* The keys that say what follows a refusal: an action on the packet, and a penalty for its source.
 */
#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "policy/keys/keys.h"
#include "policy/protocol.h"

#define IN_PENALTY(member) MEMBER(struct penalty, member)

bool is_interface_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isgraph((unsigned char)*c) || *c == '/' || *c == ':')
			return false;
	return *name && strlen(name) < IF_NAMESIZE;
}

static int read_redirect(const struct field *field, const struct node *node, struct error *err)
{
	if (!is_interface_name(node->text))
		return node_error(node, err, "\"%.64s\" cannot be the name of an interface",
				  node->text);
	memcpy(field->value, node->text, strlen(node->text) + 1);
	return 0;
}

static int check_divert(const struct field *field, const struct node *node, struct error *err)
{
	if (!limit_counts_handshakes(field->limit) ||
	    !match_has_protocol(&field->limit->classes[0].match, IPPROTO_TCP))
		return node_error(
			node->key, err,
			"only new TCP connections can be diverted: use \"count: connections\"");
	return 0;
}

static int check_verify(const struct field *field, const struct node *node, struct error *err)
{
	const struct limit *limit = field->limit;
	const struct match *match = &limit->classes[0].match;

	if (limit->count == COUNT_REQUESTS)
		return node_error(node, err,
				  "requests come from proven sources already: verify a limit on "
				  "connections, packets or bytes");
	if (limit->queue)
		return node_error(node, err, "a limit has a queue or verifies, not both");
	if (!match_has_protocol(match, IPPROTO_TCP) && !match_has_protocol(match, IPPROTO_UDP))
		return node_error(node, err,
				  "only tcp and udp can be verified, and neither is matched");
	return 0;
}

/* An action with no reader is a bare word. The noun of any other says what it takes. */
const struct key action_keys[] = {
	[ACTION_DROP] = { "drop" },
	[ACTION_RESET] = { "reset" },
	[ACTION_REDIRECT] = { "redirect", MEMBER(struct limit, redirect), read_redirect,
			      key_write_text, .noun = "an interface: { redirect: eth1 }" },
	[ACTION_DIVERT] = { "divert", MEMBER(struct limit, divert_port), NUMBER(1, UINT16_MAX),
			    .check = check_divert, .noun = "a port: { divert: 8429 }" },
	[ACTION_VERIFY] = { "verify", .check = check_verify },
	[ACTION_CHALLENGE] = { "challenge" },
	{},
};

const char *action_name(enum action action)
{
	return action_keys[action].name;
}

int action_read(const struct field *field, const struct node *node, struct error *err)
{
	struct words words = WORDS_OF(action_keys, ARRAY_SIZE(action_keys) - 1);
	bool is_map = node->kind == NODE_MAP;
	int action;

	if (is_map && (!node->first || node->first != node->last))
		return node_error(node, err,
				  "an action has \"redirect\" or \"divert\", and only one");
	action = node_word(is_map ? node->first->key : node, is_map ? "key" : "action", words, err);
	if (action < 0)
		return action;
	field->limit->action = action;
	if (action != ACTION_DROP && (action == ACTION_CHALLENGE) != (field->limit->at == AT_GATE))
		return node_error(node, err, "%s needs \"at: %s\"", action_keys[action].name,
				  action == ACTION_CHALLENGE ? "gate" : "driver");
	if (action != ACTION_DROP && field->limit->per_pass)
		return node_error(
			node, err,
			"beyond this limit a pass counts for nothing, so it takes no action");
	if (is_map && !action_keys[action].read)
		return node_error(node, err, "write \"action: %s\"", action_keys[action].name);
	if (!is_map && action_keys[action].read)
		return node_error(node, err, "%s needs %s", action_keys[action].name,
				  action_keys[action].noun);
	if (is_map)
		return key_read_map(field, node, err);
	return action_keys[action].check ? action_keys[action].check(field, node, err) : 0;
}

void action_write(const struct field *field, struct writer *out)
{
	const struct key *key = &action_keys[field->limit->action];
	struct field argument = field_of(field, key, field->limit);

	if (key->write) {
		write_open(out, field->key->name, '{');
		key->write(&argument, out);
		write_close(out, '}');
	} else if (field->limit->action != ACTION_DROP) {
		write_plain(out, field->key->name, key->name);
	}
}

int penalty_read_group(const struct policy *policy, const struct node *node, struct error *err)
{
	int group;

	if (node_get(node->parent, "ban"))
		return node_error(node->key, err, "a penalty has \"ban\" or \"join\", not both");
	if (!node_get(node->parent, "for"))
		return node_error(node->key, err, "\"join\" needs \"for\", such as \"for: 10m\"");
	group = group_lookup_own(policy, node, err);
	if (group >= 0 && policy->allow >> group & 1)
		return node_error(node, err, "\"%s\" is allowed, so joining it is no penalty",
				  policy->groups[group].name);
	return group;
}

int penalty_check_for(const struct field *field, const struct node *node, struct error *err)
{
	if (!node_get(node->parent, "join"))
		return node_error(node->key, err,
				  "\"for\" goes with \"join\"; a ban is written \"ban: 10m\"");
	return 0;
}

static int read_penalty_group(const struct field *field, const struct node *node, struct error *err)
{
	int group = field->limit->penalty.group = penalty_read_group(field->policy, node, err);

	return group < 0 ? group : 0;
}

static void write_penalty_group(const struct field *field, struct writer *out)
{
	if (field->limit->penalty.group >= 0)
		write_string(out, field->key->name,
			     field->policy->groups[field->limit->penalty.group].name);
}

/* "ban" and "for" fill the same member. */
static void write_term(const struct field *field, struct writer *out)
{
	if ((field->limit->penalty.group < 0) == !strcmp(field->key->name, "ban"))
		key_write_duration(field, out);
}

static const char *const trusts[] = { [false] = "handshake", [true] = "any" };

const struct key penalty_keys[] = {
	{ "after", IN_PENALTY(after), NUMBER(1, MAX_PENALTY_AFTER), .required = true },
	{ "within", IN_PENALTY(within_ms), DURATION, .required = true },
	{ "ban", IN_PENALTY(for_ms), key_read_duration, write_term },
	{ "join", WHOLE_OBJECT, read_penalty_group, write_penalty_group },
	{ "for", IN_PENALTY(for_ms), key_read_duration, write_term, .check = penalty_check_for },
	{ "trust", IN_PENALTY(trust_any), ONE_OF(trusts) },
	{ "close", IN_PENALTY(close), BOOLEAN },
	{},
};

int penalty_read(const struct field *field, const struct node *node, struct error *err)
{
	const struct limit *limit = field->limit;
	int ret;

	if (limit->per != PER_SOURCE || limit_has_aliases(limit))
		return node_error(node->key, err, "a penalty needs \"per: source\"");
	ret = key_read_map(field, node, err);
	if (ret)
		return ret;
	if (!limit->penalty.for_ms)
		return node_error(node, err, "a penalty needs \"ban\", or \"join\" with \"for\"");
	if (!limit->penalty.trust_any && !match_has_protocol(&limit->classes[0].match, IPPROTO_TCP))
		return node_error(
			node_get(node, "trust") ?: node, err,
			"only TCP has handshakes: this penalty needs \"trust: any\", with "
			"which forged packets can earn it for any address");
	return 0;
}
