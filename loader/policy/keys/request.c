/* The keys that say which requests a limit at the gate, or a watch rule, applies to. */
#include <ctype.h>
#include <string.h>

#include "base/util.h"
#include "policy/keys/keys.h"

#define IN_MATCH(member) MEMBER(struct line_match, member)
#define TOKEN_PUNCTUATION "!#$%&'*+-.^_`|~"
#define MAX_EXCLUSIONS 256
#define MAX_WARNINGS 32

static int add_text(struct pattern_list *list, const char *text, const struct node *node,
		    struct error *err)
{
	if (!*text)
		return node_error(node, err, "an empty pattern would match every request");
	if (patterns_add(list, text))
		return 0;
	return node_error(node, err,
			  "these patterns take over %d bytes; use a second rule or limit, or for "
			  "user agents { files: [FILE] }",
			  PATTERNS_BYTES - 1);
}

/* Adds @lead as it is, and then the node's text in lower case. */
static int add_folded(struct pattern_list *list, const char *lead, const struct node *node,
		      struct error *err)
{
	char text[PATTERNS_BYTES], *rest = text + strlen(lead);
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	/* One that is cut short here has no room in the list either. */
	if (snprintf(text, sizeof(text), "%s%s", lead, node->text) < (int)sizeof(text))
		rest[text_fold(slice_of(rest), rest).length] = '\0';
	return add_text(list, text, node, err);
}

static bool has_percent_escape(const char *path)
{
	for (; (path = strchr(path, '%')); path++)
		if (isxdigit((unsigned char)path[1]) && isxdigit((unsigned char)path[2]))
			return true;
	return false;
}

/* A path may hold "=" or "&", as in /a;jsessionid=1, so this cannot be refused. */
static void warn_of_query(struct policy *policy, const struct node *node)
{
	if (strcspn(node->text, "=&") >= strcspn(node->text, ";") ||
	    policy->warning_count == MAX_WARNINGS)
		return;
	policy->warnings =
		array_grow(policy->warnings, policy->warning_count, sizeof(*policy->warnings));
	node_error(node, &policy->warnings[policy->warning_count++],
		   "\"%.64s\" looks like a query, and paths are matched without theirs; for a "
		   "parameter, write \"query: NAME=VALUE\"",
		   node->text);
}

/* A pattern that could never match would leave its page unguarded in silence. */
int path_pattern_read(const struct field *field, const struct node *node, struct error *err)
{
	const char *path = node->text;

	if (*path != '/' && *path != '*')
		return node_error(node, err, "a path starts with \"/\" or \"*\", unlike \"%.64s\"",
				  path);
	if (strchr(path, '?'))
		return node_error(
			node, err,
			"paths are matched without their query, and the only wildcard is "
			"\"*\": leave out the \"?\", and give parameters under \"query\"");
	if (strstr(path, "//") || strstr(path, "/./") || strstr(path, "/../") ||
	    has_percent_escape(path))
		return node_error(node, err,
				  "paths are matched once decoded: write \"%.64s\" with no %%XX, "
				  "double slash or dot segment",
				  path);
	warn_of_query(field->policy, node);
	return add_text(field->value, path, node, err);
}

int folded_pattern_read(const struct field *field, const struct node *node, struct error *err)
{
	return add_folded(field->value, "", node, err);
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

static int check_field_name(const struct node *node, const char *what, struct error *err)
{
	const char *name = node->text;
	size_t length = 0;

	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr(TOKEN_PUNCTUATION, name[length])))
		length++;
	if (!length || name[length] || length >= FIELD_NAME_SIZE)
		return node_error(node, err, "\"%.64s\" cannot be the name of a %s", name, what);
	return 0;
}

int field_name_read(const struct field *field, const struct node *node, struct error *err)
{
	int ret = check_field_name(node, strstr(field->key->name, "cookie") ? "cookie" : "header",
				   err);

	if (!ret)
		memcpy(field->value, node->text, strlen(node->text));
	return ret;
}

static int read_parameter(const struct field *field, const struct node *node, struct error *err)
{
	struct request_match *match = field->object;
	int ret = node_expect(node, NODE_SCALAR, err);

	if (ret)
		return ret;
	if (*node->text == '?' || *node->text == '=' || strchr(node->text, '&') ||
	    has_percent_escape(node->text))
		return node_error(node, err,
				  "a query's pattern is one parameter, decoded, as NAME or "
				  "NAME=VALUE: write \"%.64s\" with no \"?\", \"&\" or %%XX",
				  node->text);
	return add_folded(&match->queries, "", node, err);
}

static void write_usual_parameters(const struct field *field, struct writer *out)
{
	const struct request_match *match = field->object;

	if (match->queries_are_usual)
		patterns_write(field, out);
}

const struct key query_keys[] = {
	{ "other-than", REQUEST_ROW(0, queries), read_parameter, write_usual_parameters,
	  .items = ITEMS_SOME, .required = true },
	{},
};

int query_read(const struct field *field, const struct node *node, struct error *err)
{
	struct request_match *match = field->value;

	if (node->kind != NODE_MAP)
		return read_parameter(&(struct field){ .object = match }, node, err);
	if (!node->key || !node_get(node, query_keys->name))
		return node_error(node, err,
				  "query takes NAME, NAME=VALUE or a list of those, or "
				  "{ other-than: [NAME] }");
	match->queries_are_usual = true;
	return keys_read(field, match, node, err);
}

void queries_write(const struct field *field, struct writer *out)
{
	const struct request_match *match = field->value;

	if (match->queries_are_usual)
		key_write_map(field, out);
	else
		patterns_write(&(struct field){ field->key, .value = (void *)&match->queries },
			       out);
}

static int read_agent_file(const struct field *field, const struct node *node, struct error *err)
{
	struct request_match *match = field->object;
	struct agent_list *list = match->agent_list;
	struct policy *policy = field->policy;
	char path[PATH_MAX] = "";
	int ret = key_read_path(&(struct field){ .value = path, .base = field->base }, node, err);

	if (ret)
		return ret;
	if (!list) {
		policy->agent_lists = array_grow(policy->agent_lists, policy->agent_list_count,
						 sizeof(struct agent_list *));
		list = match->agent_list = must(calloc(1, sizeof(*list)));
		policy->agent_lists[policy->agent_list_count++] = list;
	}
	list->paths = array_grow(list->paths, list->path_count, sizeof(*list->paths));
	list->paths[list->path_count++] = must(strdup(path));
	return 0;
}

static void write_agent_files(const struct field *field, struct writer *out)
{
	const struct agent_list *list = ((const struct request_match *)field->object)->agent_list;

	for (size_t i = 0; list && i < list->path_count; i++)
		write_item(out, field->key->name, list->paths[i]);
}

const struct key agent_keys[] = {
	{ "files", WHOLE_OBJECT, read_agent_file, write_agent_files, .items = ITEMS_SOME,
	  .required = true },
	{},
};

int agent_read(const struct field *field, const struct node *node, struct error *err)
{
	struct request_match *match = field->value;

	if (node->kind == NODE_MAP)
		return keys_read(field, match, node, err);
	return add_folded(&match->agents, "", node, err);
}

void agents_write(const struct field *field, struct writer *out)
{
	const struct request_match *match = field->value;

	if (!match->agents.text[0]) {
		key_write_map(field, out);
		return;
	}
	write_open(out, field->key->name, '[');
	for_each_pattern(pattern, &match->agents)
		write_string(out, NULL, pattern);
	if (match->agent_list) {
		write_open(out, NULL, '{');
		keys_write(field, match, out);
		write_close(out, '}');
	}
	write_close(out, ']');
}

int header_read(const struct field *field, const struct node *node, struct error *err)
{
	char lead[FIELD_NAME_SIZE + sizeof(":")];
	int ret = check_field_name(node->key, "header", err);

	if (ret)
		return ret;
	for (const struct node *other = node->parent->first; other != node; other = other->next)
		if (!strcasecmp(other->key->text, node->key->text))
			return node_error(node->key, err,
					  "the header %s is given twice; use a list",
					  node->key->text);
	if (node->kind == NODE_EMPTY || (node->kind == NODE_LIST && !node->first))
		return node_error(node->key, err,
				  "%s needs a pattern; \"*\" means present, and \"\" absent",
				  node->key->text);
	snprintf(lead, sizeof(lead), "%s:", node->key->text);
	if (node->kind != NODE_LIST)
		return add_folded(field->value, lead, node, err);
	for (const struct node *item = node->first; !ret && item; item = item->next)
		ret = add_folded(field->value, lead, item, err);
	return ret;
}

int header_check(const struct field *field, const struct node *node, struct error *err)
{
	return node->first ? 0 : node_error(node, err, "name a header, as in { Referer: \"*\" }");
}

void headers_write(const struct field *field, struct writer *out)
{
	const struct pattern_list *list = field->value;
	char name[FIELD_NAME_SIZE] = "";

	if (!list->text[0])
		return;
	write_open(out, field->key->name, '{');
	for_each_pattern(pattern, list) {
		int length = (int)strcspn(pattern, ":");
		const char *next = pattern + strlen(pattern) + 1;
		bool has_more = !strncmp(pattern, next, length + 1);

		snprintf(name, sizeof(name), "%.*s", length, pattern);
		if (has_more || out->listing)
			write_item(out, name, pattern + length + 1);
		else
			write_string(out, name, pattern + length + 1);
		if (!has_more && out->listing)
			write_close(out, ']');
	}
	write_close(out, '}');
}

const struct key exclusion_keys[] = {
	REQUEST_CONDITION_KEYS(0),
	{},
};

int exclusion_read(const struct field *field, const struct node *node, struct error *err)
{
	struct policy *policy = field->policy;
	int ret = node_expect(node, NODE_MAP, err);

	if (ret)
		return ret;
	if (!node->first)
		return node_error(node, err, "an empty \"not\" would leave no request");
	if (node_get(node, "group") || node_get(node, "source"))
		return node_error(node, err,
				  "\"not\" is for the request's text; to leave out clients, name "
				  "their group under \"except\"");
	if (policy->exclusion_count == MAX_EXCLUSIONS)
		return node_error(node, err, "more than %d matches under \"not\" in the policy",
				  MAX_EXCLUSIONS);
	return keys_read(field, policy_add_exclusion(policy, field->value), node, err);
}

void exclusions_write(const struct field *field, struct writer *out)
{
	const struct exclusion *first = ((const struct request_match *)field->value)->exclusions;
	bool is_list = first && first->next;

	if (is_list)
		write_open(out, field->key->name, '[');
	for (const struct exclusion *it = first; it; it = it->next) {
		write_open(out, is_list ? NULL : field->key->name, '{');
		keys_write(field, &it->match, out);
		write_close(out, '}');
	}
	if (is_list)
		write_close(out, ']');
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
	REQUEST_KEYS(offsetof(struct line_match, request)),
	{ "status", IN_MATCH(statuses), read_status, write_statuses, .items = ITEMS_SOME },
	{ "group", IN_MATCH(groups), own_group_set_read, group_set_write, .items = ITEMS_SOME },
	{ "except", IN_MATCH(except), own_group_set_read, group_set_write, .items = ITEMS_ANY },
	{},
};
