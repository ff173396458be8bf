/* The kinds of value that several keys take. */
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "policy/keys/key.h"

static bool is_worth_writing(const struct field *field)
{
	return field_get(field) &&
	       (field_get(field) != field->key->preset || field->key->writes_preset);
}

int key_read_number(const struct field *field, const struct node *node, struct error *err)
{
	__u32 number = 0;
	int ret = node_number(node, field->key->min, field->key->max, &number, err);

	field_set(field, number);
	return ret;
}

void key_write_number(const struct field *field, struct writer *out)
{
	if (is_worth_writing(field))
		write_number(out, field->key->name, field_get(field));
}

int key_read_duration(const struct field *field, const struct node *node, struct error *err)
{
	const struct key *key = field->key;
	__u64 ms = 0;
	int ret = node_blame(node, duration_parse(node->text, &ms, err), err);

	if (!ret && key->max && (ms < key->min || ms > key->max))
		return node_error(node, err, "\"%s\" must be from %s to %s", node->key->text,
				  duration_format(key->min).text, duration_format(key->max).text);
	field_set(field, ms);
	return ret;
}

void key_write_duration(const struct field *field, struct writer *out)
{
	if (is_worth_writing(field))
		write_plain(out, field->key->name, duration_format(field_get(field)).text);
}

int key_read_boolean(const struct field *field, const struct node *node, struct error *err)
{
	static const char *const words[] = { "true", "false", "yes", "no", "on", "off" };
	int index = node_word(node, "value", WORDS(words), err);

	field_set(field, index % 2 == 0);
	return MIN(index, 0);
}

void key_write_boolean(const struct field *field, struct writer *out)
{
	if (field_get(field))
		write_plain(out, field->key->name, "true");
}

int key_read_word(const struct field *field, const struct node *node, struct error *err)
{
	int index = node_word(node, field->key->noun ?: "value", field->key->words, err);

	field_set(field, MAX(index, 0));
	return MIN(index, 0);
}

void key_write_word(const struct field *field, struct writer *out)
{
	if (field_get(field))
		write_plain(out, field->key->name, field->key->words.first[field_get(field)]);
}

int key_read_name(const struct field *field, const struct node *node, struct error *err)
{
	return node_name(node, field->value, err);
}

void key_write_text(const struct field *field, struct writer *out)
{
	if (*(const char *)field->value)
		write_string(out, field->key->name, field->value);
}

int key_read_ports(const struct field *field, const struct node *node, struct error *err)
{
	/* "all" makes sense only by itself. */
	bool alone = node->key || node->parent->first == node->parent->last;
	struct ports *ports = field->value;

	if (node == node->parent->first)
		*ports = (struct ports){};
	return node_blame(node,
			  alone ? ports_parse(node->text, ports, err)
				: ports_add(ports, node->text, err),
			  err);
}

void key_write_ports(const struct field *field, struct writer *out)
{
	const struct ports *ports = field->value;

	for (int i = 0; i < ports->count; i++)
		write_item(out, field->key->name, port_range_format(ports->ranges[i]).text);
}

void patterns_write(const struct field *field, struct writer *out)
{
	const struct pattern_list *list = field->value;

	for_each_pattern(pattern, list)
		write_item(out, field->key->name, pattern);
}

static bool is_utf8(const char *text)
{
	json_t *string = json_string(text);
	bool valid = string;

	json_decref(string);
	return valid;
}

/* The running policy is read again later, from another working directory. */
static int absolute_path(const char *base, const char *file, char path[PATH_MAX], struct error *err)
{
	char resolved[PATH_MAX];
	const char *slash = "/";

	if (*file == '/') {
		base = slash = "";
	} else if (*base != '/') {
		if (!realpath(base, resolved))
			return error_system(err, -errno, "cannot find the directory %s", base);
		base = resolved;
	}
	if (*base && base[strlen(base) - 1] == '/')
		slash = "";
	if (snprintf(path, PATH_MAX, "%s%s%s", base, slash, file) >= PATH_MAX)
		return error_set(err, -ENAMETOOLONG, "the path of \"%.64s\" is too long", file);
	if (!is_utf8(path))
		return error_set(err, -EILSEQ, "the directory of \"%.64s\" is not named in UTF-8",
				 file);
	return 0;
}

int key_read_path(const struct field *field, const struct node *node, struct error *err)
{
	if (!*node->text)
		return node_error(node, err, "a file needs a name");
	return node_blame(node, absolute_path(field->base, node->text, field->value, err), err);
}

int key_read_endpoint(const struct field *field, const struct node *node, struct error *err)
{
	struct endpoint endpoint;
	int ret = node_blame(node, endpoint_parse(node->text, &endpoint, err), err);

	if (!ret)
		snprintf(field->value, ENDPOINT_SIZE, "%s", node->text);
	return ret;
}
