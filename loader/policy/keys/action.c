/* What follows a refusal: an action on the packet, and a penalty for its source. */
#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "policy/protocol.h"
#include "policy/reader.h"

static const char *const actions[] = {
	[ACTION_DROP] = "drop",
	[ACTION_RESET] = "reset",
	[ACTION_REDIRECT] = "redirect",
	[ACTION_DIVERT] = "divert",
};

const char *action_name(enum action action)
{
	return actions[action];
}

static bool is_interface_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isgraph((unsigned char)*c) || *c == '/' || *c == ':')
			return false;
	return *name && strlen(name) < IF_NAMESIZE;
}

static int read_redirect(struct reader *reader, const struct node *node, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	if (!is_interface_name(node->text))
		return node_error(node, err, "\"%.64s\" cannot be the name of an interface",
				  node->text);
	reader->limit->action = ACTION_REDIRECT;
	memcpy(reader->limit->redirect, node->text, strlen(node->text) + 1);
	return 0;
}

static bool matches_tcp(const struct limit *limit)
{
	__u64 protocols[4];

	return !match_protocols(&limit->classes[0].match, protocols) ||
	       protocols_have(protocols, IPPROTO_TCP);
}

static int read_divert(struct reader *reader, const struct node *node, struct error *err)
{
	struct limit *limit = reader->limit;
	__u32 port = 0;
	int ret = node_number(node, 1, UINT16_MAX, &port, err);

	if (ret)
		return ret;
	if (!limit_counts_handshakes(limit) || !matches_tcp(limit))
		return node_error(
			node->key, err,
			"only new TCP connections can be diverted: use \"count: connections\"");
	limit->action = ACTION_DIVERT;
	limit->divert_port = port;
	return 0;
}

int action_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "redirect", read_redirect },
		{ "divert", read_divert },
		{},
	};
	int action;

	if (node->kind == NODE_MAP && (!node->first || node->first != node->last))
		return node_error(node, err,
				  "an action has \"redirect\" or \"divert\", and only one");
	if (node->kind == NODE_MAP)
		return node_read_keys(reader, node, keys, err);
	action = node_word(node, "action", WORDS(actions), err);
	if (action < 0)
		return action;
	if (action == ACTION_REDIRECT)
		return node_error(node, err, "redirect needs an interface: { redirect: eth1 }");
	if (action == ACTION_DIVERT)
		return node_error(node, err, "divert needs a port: { divert: 8429 }");
	reader->limit->action = action;
	return 0;
}

static int read_after(struct reader *reader, const struct node *node, struct error *err)
{
	return node_number(node, 1, MAX_PENALTY_AFTER, &reader->limit->penalty.after, err);
}

static int read_within(struct reader *reader, const struct node *node, struct error *err)
{
	return node_duration(node, &reader->limit->penalty.within_ms, err);
}

static int read_ban(struct reader *reader, const struct node *node, struct error *err)
{
	return node_duration(node, &reader->limit->penalty.for_ms, err);
}

int penalty_read_group(const struct reader *reader, const struct node *node, struct error *err)
{
	int group;

	if (node_get(node->parent, "ban"))
		return node_error(node->key, err, "a penalty has \"ban\" or \"join\", not both");
	if (!node_get(node->parent, "for"))
		return node_error(node->key, err, "\"join\" needs \"for\", such as \"for: 10m\"");
	group = group_lookup_own(reader, node, err);
	if (group >= 0 && reader->policy->allow >> group & 1)
		return node_error(node, err, "\"%s\" is allowed, so joining it is no penalty",
				  reader->policy->groups[group].name);
	return group;
}

int penalty_read_term(const struct node *node, __u64 *ms, struct error *err)
{
	if (!node_get(node->parent, "join"))
		return node_error(node->key, err,
				  "\"for\" goes with \"join\"; a ban is written \"ban: 10m\"");
	return node_duration(node, ms, err);
}

static int read_join(struct reader *reader, const struct node *node, struct error *err)
{
	int group = reader->limit->penalty.join = penalty_read_group(reader, node, err);

	return group < 0 ? group : 0;
}

static int read_for(struct reader *reader, const struct node *node, struct error *err)
{
	return penalty_read_term(node, &reader->limit->penalty.for_ms, err);
}

static int read_trust(struct reader *reader, const struct node *node, struct error *err)
{
	static const char *const trusts[] = { [false] = "handshake", [true] = "any" };
	int trust = node_word(node, "value", WORDS(trusts), err);

	if (trust < 0)
		return trust;
	reader->limit->penalty.trust_any = trust;
	return 0;
}

int penalty_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "after", read_after, .required = true },
		{ "within", read_within, .required = true },
		{ "ban", read_ban },
		{ "join", read_join },
		{ "for", read_for },
		{ "trust", read_trust },
		{},
	};
	const struct penalty *penalty = &reader->limit->penalty;
	int ret;

	if (reader->limit->per != PER_SOURCE)
		return node_error(node->key, err, "a penalty needs \"per: source\"");
	ret = node_read_keys(reader, node, keys, err);
	if (ret)
		return ret;
	if (!penalty->for_ms)
		return node_error(node, err, "a penalty needs \"ban\", or \"join\" with \"for\"");
	if (!penalty->trust_any && !matches_tcp(reader->limit))
		return node_error(
			node_get(node, "trust") ?: node, err,
			"only TCP has handshakes: this penalty needs \"trust: any\", with "
			"which forged packets can earn it for any address");
	return 0;
}
