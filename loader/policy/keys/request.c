/* The keys that say which requests a limit at the gate, or a watch rule, applies to. */
#include <ctype.h>
#include <string.h>

#include "policy/keys/keys.h"

#define IN_MATCH(member) MEMBER(struct line_match, member)
#define TOKEN_PUNCTUATION "!#$%&'*+-.^_`|~"

static int add_pattern(struct pattern_list *list, const struct node *node, bool fold,
		       struct error *err)
{
	char *end = list->text;

	if (!*node->text)
		return node_error(node, err, "an empty pattern would match every request");
	while (*end)
		end += strlen(end) + 1;
	if (end - list->text + strlen(node->text) + 2 > sizeof(list->text))
		return node_error(node, err,
				  "these patterns take over %d bytes; use a second rule or limit",
				  PATTERNS_BYTES - 1);
	for (const char *c = node->text; *c; c++)
		*end++ = (char)(fold ? tolower((unsigned char)*c) : *c);
	return 0;
}

static bool has_percent_escape(const char *path)
{
	for (; (path = strchr(path, '%')); path++)
		if (isxdigit((unsigned char)path[1]) && isxdigit((unsigned char)path[2]))
			return true;
	return false;
}

/* A pattern that could never match would leave its page unguarded in silence. */
int path_pattern_read(const struct field *field, const struct node *node, struct error *err)
{
	const char *path = node->text;

	if (*path != '/' && *path != '*')
		return node_error(node, err, "a path starts with \"/\" or \"*\", unlike \"%.64s\"",
				  path);
	if (strchr(path, '?'))
		return node_error(node, err,
				  "paths are matched without their query, and the only wildcard is "
				  "\"*\": leave out the \"?\"");
	if (strstr(path, "//") || strstr(path, "/./") || strstr(path, "/../") ||
	    has_percent_escape(path))
		return node_error(node, err,
				  "paths are matched once decoded: write \"%.64s\" with no %%XX, "
				  "double slash or dot segment",
				  path);
	return add_pattern(field->value, node, false, err);
}

int folded_pattern_read(const struct field *field, const struct node *node, struct error *err)
{
	return add_pattern(field->value, node, true, err);
}

int host_pattern_read(const struct field *field, const struct node *node, struct error *err)
{
	if (strpbrk(node->text, *node->text == '[' ? "/ " : ":/ "))
		return node_error(node, err, "a host has no scheme, port or path, unlike \"%.64s\"",
				  node->text);
	return folded_pattern_read(field, node, err);
}

/* Apart from a class such as 4xx, they are written as ports are. */
static bool parse_statuses(const char *text, struct port_range *range)
{
	struct error ignored;

	if (isdigit((unsigned char)*text) && !strcasecmp(text + 1, "xx")) {
		range->first = (*text - '0') * 100;
		range->last = range->first + 99;
	} else if (port_range_parse(text, range, &ignored)) {
		return false;
	}
	return range->first >= MIN_STATUS && range->last <= MAX_STATUS;
}

static int read_status(const struct field *field, const struct node *node, struct error *err)
{
	struct line_match *match = field->object;
	struct port_range range;

	if (!parse_statuses(node->text, &range))
		return node_error(
			node, err,
			"\"%.64s\" is not a status from %d to %d: write 404, 400-403 or 4xx",
			node->text, MIN_STATUS, MAX_STATUS);
	match->by_status = true;
	for (int status = range.first; status <= range.last; status++)
		match->statuses[status] = true;
	return 0;
}

int field_name_read(const struct field *field, const struct node *node, struct error *err)
{
	const char *name = node->text;
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr(TOKEN_PUNCTUATION, name[length])))
		length++;
	if (!length || name[length] || length >= FIELD_NAME_SIZE)
		return node_error(node, err, "\"%.64s\" cannot be the name of a %s", name,
				  strstr(field->key->name, "cookie") ? "cookie" : "header");
	memcpy(field->value, name, length);
	return 0;
}

void patterns_write(const struct field *field, struct writer *out)
{
	const struct pattern_list *list = field->value;

	for_each_pattern(pattern, list)
		write_item(out, field->key->name, pattern);
}

static void write_statuses(const struct field *field, struct writer *out)
{
	const bool *statuses = field->value;

	for (int status = MIN_STATUS; status <= MAX_STATUS; status++) {
		struct port_range range = { status, status };
		struct quantity text;

		if (!statuses[status])
			continue;
		while (status < MAX_STATUS && statuses[status + 1])
			range.last = ++status;
		text = port_range_format(range);
		if (range.first % 100 == 0 && range.last == range.first + 99)
			snprintf(text.text, sizeof(text.text), "%dxx", range.first / 100);
		write_item(out, field->key->name, text.text);
	}
}

const struct key line_match_keys[] = {
	{ "path", "Prefixes, or patterns in which * is any text.", IN_MATCH(request.paths),
	  PATTERNS(path_pattern_read) },
	{ "status", "Such as 404, 400-403 or 4xx.", IN_MATCH(statuses), read_status, write_statuses,
	  .items = ITEMS_SOME },
	{ "user-agent", "Text that it contains, in any case.", IN_MATCH(request.agents),
	  PATTERNS(folded_pattern_read) },
	{ "missing-cookie", "The name of a cookie that the request lacks.",
	  IN_MATCH(request.missing_cookie), field_name_read, key_write_text },
	{ "group", "Groups, one of which must hold the client.", IN_MATCH(groups),
	  own_group_set_read, group_set_write, .items = ITEMS_SOME },
	{ "except", "Groups, none of which may hold it.", IN_MATCH(except), own_group_set_read,
	  group_set_write, .items = ITEMS_ANY },
	{},
};
