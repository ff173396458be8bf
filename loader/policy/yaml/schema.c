#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "policy/yaml/yaml.h"

/* The key that a node, or the list around it, belongs to. */
static const char *subject(const struct node *node)
{
	while (node && !node->key)
		node = node->parent;
	return node ? node->key->text : "the policy";
}

int node_expect(const struct node *node, enum node_kind kind, struct error *err)
{
	static const char *const kinds[] = {
		[NODE_EMPTY] = "nothing",
		[NODE_SCALAR] = "a single value",
		[NODE_LIST] = "a list",
		[NODE_MAP] = "keys and values",
	};

	if (node->kind == kind)
		return 0;
	if (node->kind == NODE_EMPTY)
		return node_error(node->key ?: node, err, "%.64s needs a value", subject(node));
	return node_error(node, err, "%.64s takes %s, not %s", subject(node), kinds[kind],
			  kinds[node->kind]);
}

const struct node *node_get(const struct node *map, const char *key)
{
	for (const struct node *value = map->first; value; value = value->next)
		if (value->key && !strcasecmp(value->key->text, key))
			return value;
	return NULL;
}

int node_word(const struct node *node, const char *what, struct words words, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	ret = words_find(words, node->text);
	if (ret < 0)
		return node_error(node, err, "unknown %s \"%.64s\"; %s", what, node->text,
				  nearest_hint(words, node->text).text);
	return ret;
}

int node_number(const struct node *node, __u32 min, __u32 max, __u32 *value, struct error *err)
{
	__u64 number;
	bool is_size;

	if (amount_parse(node->text, &number, &is_size, err) || is_size || number < min ||
	    number > max)
		return node_error(node, err, "%s must be a number from %u to %u, not \"%.64s\"",
				  subject(node), min, max, node->text);
	*value = number;
	return 0;
}

int node_name(const struct node *node, char name[NAME_SIZE], struct error *err)
{
	const char *text = node->text;
	size_t len = 0;

	while (isalnum((unsigned char)text[len]) || (len && (text[len] == '_' || text[len] == '-')))
		len++;
	if (!len || text[len])
		return node_error(node, err,
				  "\"%.64s\" is not a name: start with a letter or a digit, and go "
				  "on with those, \"_\" and \"-\"",
				  text);
	if (len >= NAME_SIZE)
		return node_error(node, err, "the name \"%.64s\" is longer than %d characters",
				  text, NAME_SIZE - 1);
	memcpy(name, text, len + 1);
	return 0;
}
