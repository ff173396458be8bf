/* Limit flags become the document that a file would hold, with each flag as its value's place. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "policy/keys/keys.h"

static struct node *add_map(struct node *parent, const char *key)
{
	return node_add(parent, key, NODE_MAP, NULL, (struct place){ "flags" });
}

static void add_value(struct node *parent, const char *key, const char *flag, const char *text)
{
	if (text)
		node_add(parent, key, NODE_SCALAR, text, (struct place){ flag });
}

static void add_list(struct node *parent, const char *key, const char *flag, const char *text)
{
	struct node *list;
	char *copy, *rest;

	if (!text)
		return;
	list = node_add(parent, key, NODE_LIST, NULL, (struct place){ flag });
	copy = rest = must(strdup(text));
	while (rest) {
		rest += strspn(rest, " ");
		add_value(list, NULL, flag, strsep(&rest, ","));
	}
	free(copy);
}

static void add_limit(struct node *root, const struct policy_flags *flags)
{
	struct node *limit = add_map(root, "limits"), *match = add_map(limit, "match");

	add_value(limit, "name", "flags", "default");
	add_list(match, "protocol", "--protocol", flags->protocol);
	add_value(match, "ports", "--ports", flags->ports);
	add_value(limit, "count", "--count", flags->count);
	add_value(limit, "per", "--per", flags->per);
	add_value(limit, "rate", "--rate", flags->rate);
	add_value(limit, "burst", "--burst", flags->burst);
	add_value(limit, "max", "--max", flags->max);
	add_value(root, "max-sources", "--max-sources", flags->max_sources);
	if (flags->allow) {
		add_list(add_map(add_map(root, "groups"), "allow"), "addresses", "--allow",
			 flags->allow);
		add_value(root, "allow", "--allow", "allow");
	}
}

bool policy_flags_given(const struct policy_flags *flags)
{
	return flags->rate || flags->burst || flags->max || flags->count || flags->per ||
	       flags->protocol || flags->ports || flags->allow || flags->max_sources;
}

int policy_from_flags(const struct policy_flags *flags, struct policy **policy, struct error *err)
{
	bool limited = policy_flags_given(flags);
	struct node *root;
	int ret;

	if (limited && !flags->rate && !flags->max)
		return error_set(err, -EINVAL, "--rate is required, such as --rate 100/s");
	if (limited && !flags->ports)
		return error_set(err, -EINVAL,
				 "--ports is required, such as --ports 80,443; --ports all also "
				 "limits SSH and replies to this host's own requests");

	root = add_map(NULL, NULL);
	add_value(root, "observe", "--observe", flags->observe ? "true" : NULL);
	if (limited)
		add_limit(root, flags);
	ret = policy_from_document(root, NULL, policy, err);
	document_free(root);
	return ret;
}
