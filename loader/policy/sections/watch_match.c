#include "policy/sections/watch_match.h"

#include <ctype.h>
#include <string.h>

#define TOKEN_PUNCTUATION "!#$%&'*+-.^_`|~"

static int add_pattern(struct pattern_list *list, const struct node *node, bool fold,
		       struct error *err)
{
	char *end = list->text;

	if (!*node->text)
		return node_error(node, err, "an empty pattern would match every line");
	while (*end)
		end += strlen(end) + 1;
	if (end - list->text + strlen(node->text) + 2 > sizeof(list->text))
		return node_error(node, err, "these patterns take over %d bytes; use a second rule",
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
static int read_path(struct reader *reader, const struct node *node, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);
	const char *path = node->text;

	if (ret)
		return ret;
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
	return add_pattern(&reader_rule(reader)->match.paths, node, false, err);
}

static int read_paths(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_some(reader, node, read_path, err);
}

static int read_agent(struct reader *reader, const struct node *node, struct error *err)
{
	return node_expect(node, NODE_SCALAR, err)
		       ?: add_pattern(&reader_rule(reader)->match.agents, node, true, err);
}

static int read_agents(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_some(reader, node, read_agent, err);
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

static int read_status(struct reader *reader, const struct node *node, struct error *err)
{
	struct line_match *match = &reader_rule(reader)->match;
	int ret = node_expect(node, NODE_SCALAR, err);
	struct port_range range;

	if (ret)
		return ret;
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

static int read_statuses(struct reader *reader, const struct node *node, struct error *err)
{
	return node_read_some(reader, node, read_status, err);
}

static int read_missing_cookie(struct reader *reader, const struct node *node, struct error *err)
{
	int ret = node_expect(node, NODE_SCALAR, err);
	const char *name = node->text;
	size_t length = 0;

	if (ret)
		return ret;
	while (isalnum((unsigned char)name[length]) ||
	       (name[length] && strchr(TOKEN_PUNCTUATION, name[length])))
		length++;
	if (!length || name[length] || length >= COOKIE_NAME_SIZE)
		return node_error(node, err, "\"%.64s\" cannot be the name of a cookie", name);
	memcpy(reader_rule(reader)->match.missing_cookie, name, length);
	return 0;
}

int line_match_read(struct reader *reader, const struct node *node, struct error *err)
{
	static const struct key keys[] = {
		{ "path", read_paths },
		{ "status", read_statuses },
		{ "user-agent", read_agents },
		{ "missing-cookie", read_missing_cookie },
		{},
	};

	return node_read_keys(reader, node, keys, err);
}

static void write_patterns(struct writer *writer, const char *key, const struct pattern_list *list)
{
	if (!list->text[0])
		return;
	write_open(writer, key, '[');
	for_each_pattern(pattern, list)
		write_string(writer, NULL, pattern);
	write_close(writer, ']');
}

static void write_statuses(struct writer *writer, const bool statuses[MAX_STATUS + 1])
{
	write_open(writer, "status", '[');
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
		write_plain(writer, NULL, text.text);
	}
	write_close(writer, ']');
}

void line_match_write(struct writer *writer, const struct line_match *match)
{
	if (!match->paths.text[0] && !match->by_status && !match->agents.text[0] &&
	    !match->missing_cookie[0])
		return;
	write_open(writer, "match", '{');
	write_patterns(writer, "path", &match->paths);
	if (match->by_status)
		write_statuses(writer, match->statuses);
	write_patterns(writer, "user-agent", &match->agents);
	if (match->missing_cookie[0])
		write_string(writer, "missing-cookie", match->missing_cookie);
	write_close(writer, '}');
}
