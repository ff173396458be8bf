#include "policy/yaml/schema.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"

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

static int check_unique(const struct node *value, int (*compare)(const char *, const char *),
			struct error *err)
{
	for (const struct node *other = value->parent->first; other != value; other = other->next)
		if (!compare(other->key->text, value->key->text))
			return node_error(value->key, err, "\"%.64s\" was already given on line %u",
					  value->key->text, other->key->place.line);
	return 0;
}

static int check_keys(const struct node *map, const struct key *keys, struct error *err)
{
	size_t count = 0;

	while (keys[count].name)
		count++;
	for (const struct node *value = map->first; value; value = value->next) {
		int ret = node_word(value->key, "key", WORDS_OF(keys, count), err);

		if (ret >= 0)
			ret = check_unique(value, strcasecmp, err);
		if (ret)
			return ret;
	}
	return 0;
}

int node_read_keys(struct reader *reader, const struct node *map, const struct key *keys,
		   struct error *err)
{
	int ret = node_expect(map, NODE_MAP, err) ?: check_keys(map, keys, err);

	for (const struct key *key = keys; !ret && key->name; key++) {
		const struct node *value = node_get(map, key->name);

		if (value)
			ret = key->read(reader, value, err);
		else if (key->required)
			ret = node_error(map, err, "the key \"%s\" is missing", key->name);
	}
	return ret;
}

int node_read_named(struct reader *reader, const struct node *map, node_reader *read,
		    struct error *err)
{
	int ret = node_expect(map, NODE_MAP, err);

	for (const struct node *value = map->first; !ret && value; value = value->next)
		ret = check_unique(value, strcmp, err) ?: read(reader, value, err);
	return ret;
}

int node_read_list(struct reader *reader, const struct node *list, node_reader *read,
		   struct error *err)
{
	int ret = 0;

	if (list->kind != NODE_LIST)
		return read(reader, list, err);
	for (const struct node *item = list->first; !ret && item; item = item->next)
		ret = read(reader, item, err);
	return ret;
}

int node_read_some(struct reader *reader, const struct node *list, node_reader *read,
		   struct error *err)
{
	if (list->kind == NODE_LIST && !list->first)
		return node_error(list, err, "%s cannot be an empty list", subject(list));
	return node_read_list(reader, list, read, err);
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

int node_bool(const struct node *node, bool *value, struct error *err)
{
	static const char *const words[] = { "true", "false", "yes", "no", "on", "off" };
	int index = node_word(node, "value", WORDS(words), err);

	if (index < 0)
		return index;
	*value = index % 2 == 0;
	return 0;
}

int node_number(const struct node *node, __u32 min, __u32 max, __u32 *value, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);
	__u64 number;
	bool is_size;

	if (ret)
		return ret;
	if (amount_parse(node->text, &number, &is_size, err) || is_size || number < min ||
	    number > max)
		return node_error(node, err, "%s must be a number from %u to %u, not \"%.64s\"",
				  subject(node), min, max, node->text);
	*value = number;
	return 0;
}

int node_duration(const struct node *node, __u64 *ms, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);

	return ret ?: node_blame(node, duration_parse(node->text, ms, err), err);
}

int node_name(const struct node *node, char name[NAME_SIZE], struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);
	const char *text = node->text;
	size_t len = 0;

	if (ret)
		return ret;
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
