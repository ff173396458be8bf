/* Walks a table of keys, to read a map or to write one. */
#include "policy/keys/key.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

__u64 field_get(const struct field *field)
{
	size_t size = field->key->size;
	const void *at = field->value;

	return size == 1   ? *(__u8 *)at
	       : size == 2 ? *(__u16 *)at
	       : size == 4 ? *(__u32 *)at
			   : *(__u64 *)at;
}

void field_set(const struct field *field, __u64 number)
{
	if (field->key->size == 1)
		*(__u8 *)field->value = number;
	else if (field->key->size == 2)
		*(__u16 *)field->value = number;
	else if (field->key->size == 4)
		*(__u32 *)field->value = number;
	else
		*(__u64 *)field->value = number;
}

struct field field_of(const struct field *outer, const struct key *key, const void *object)
{
	return (struct field){ key,	      (void *)object, (char *)object + key->offset,
			       outer->policy, outer->limit,   outer->base };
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

static int check_names(const struct node *map, const struct key *keys, struct error *err)
{
	size_t count = 0;
	int ret = 0;

	while (keys[count].name)
		count++;
	for (const struct node *value = map->first; !ret && value; value = value->next) {
		ret = node_word(value->key, "key", WORDS_OF(keys, count), err);
		if (ret >= 0)
			ret = check_unique(value, strcasecmp, err);
	}
	return ret;
}

static int read_item(const struct field *field, const struct node *node, struct error *err)
{
	bool is_scalar = !field->key->keys && !field->key->takes_any_node;
	int ret = is_scalar ? node_expect(node, NODE_SCALAR, err) : 0;

	return ret ?: field->key->read(field, node, err);
}

static int read_items(const struct field *field, const struct node *node, struct error *err)
{
	const struct key *key = field->key;
	bool named = key->items == ITEMS_NAMED;
	int ret = named ? node_expect(node, NODE_MAP, err) : 0;

	if (key->items == ITEMS_ONE || (!named && node->kind != NODE_LIST))
		return read_item(field, node, err);
	if (key->items == ITEMS_SOME && !node->first)
		return node_error(node, err, "%s cannot be an empty list", node->key->text);
	for (const struct node *item = node->first; !ret && item; item = item->next)
		ret = (named ? check_unique(item, strcmp, err) : 0) ?: read_item(field, item, err);
	return ret;
}

int keys_read(const struct field *outer, void *object, const struct node *map, struct error *err)
{
	int ret = node_expect(map, NODE_MAP, err) ?: check_names(map, outer->key->keys, err);

	for (const struct key *key = outer->key->keys; !ret && key->name; key++) {
		const struct node *value = node_get(map, key->name);
		struct field field = field_of(outer, key, object);

		if (value)
			ret = read_items(&field, value, err)
				      ?: key->check ? key->check(&field, value, err)
						    : 0;
		else if (key->required)
			ret = node_error(map, err, "the key \"%s\" is missing", key->name);
		else if (key->preset)
			field_set(&field, key->preset);
	}
	return ret;
}

void field_write(const struct field *field, struct writer *out)
{
	field->key->write(field, out);
	if (out->listing)
		write_close(out, ']');
}

void keys_write(const struct field *outer, const void *object, struct writer *out)
{
	for (const struct key *key = outer->key->keys; key->name; key++) {
		struct field field = field_of(outer, key, object);

		field_write(&field, out);
	}
}

void keys_write_list(const struct field *outer, const void *first, size_t size, int count,
		     struct writer *out)
{
	if (!count)
		return;
	write_block(out, outer->key->name);
	for (int i = 0; i < count; i++) {
		write_block_item(out);
		keys_write(outer, (const char *)first + i * size, out);
		write_block_end(out);
	}
	write_block_end(out);
}

bool keys_are_set(const struct field *field)
{
	struct writer trial;

	writer_start(&trial);
	keys_write(field, field->value, &trial);
	free(writer_finish(&trial));
	return trial.len;
}

int key_read_map(const struct field *field, const struct node *node, struct error *err)
{
	return keys_read(field, field->value, node, err);
}

void key_write_map(const struct field *field, struct writer *out)
{
	if (!keys_are_set(field))
		return;
	write_open(out, field->key->name, '{');
	keys_write(field, field->value, out);
	write_close(out, '}');
}
