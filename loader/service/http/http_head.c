#include "service/http/http_head.h"

#include <ctype.h>
#include <string.h>

bool http_head_grow(struct http_head *head, size_t added)
{
	char *text = head->text;

	for (size_t end = head->size + added; head->size < end;) {
		size_t at = head->size++;

		if (text[at] == '\n' && at >= 2 &&
		    (text[at - 1] == '\n' || (text[at - 1] == '\r' && text[at - 2] == '\n'))) {
			text[head->size] = '\0';
			return true;
		}
	}
	return false;
}

static size_t token_length(const char *text)
{
	size_t length = 0;

	while (text[length] &&
	       (isalnum((unsigned char)text[length]) || strchr("!#$%&'*+-.^_`|~", text[length])))
		length++;
	return length;
}

static bool has_control_bytes(const struct http_head *head)
{
	for (const char *at = head->text; at < head->text + head->size; at++)
		if (iscntrl((unsigned char)*at) && *at != '\t' && *at != '\n' &&
		    !(at[0] == '\r' && at[1] == '\n'))
			return true;
	return false;
}

/* Packs the lines as strings without their trailing blanks. Each gives up at least its newline. */
static void split_lines(char *text)
{
	char *out = text, *rest;

	for (char *line = strtok_r(text, "\r\n", &rest); line;
	     line = strtok_r(NULL, "\r\n", &rest)) {
		size_t length = strlen(line);

		while (length > 1 && isblank((unsigned char)line[length - 1]))
			length--;
		memmove(out, line, length);
		out[length] = '\0';
		out += length + 1;
	}
	out[0] = '\0';
}

static bool parse_request_line(char *line, struct http_request *request)
{
	char *gap = line + token_length(line), *target = gap + 1, *end = target;

	if (gap == line || *gap != ' ')
		return false;
	while (*end > ' ' && *end <= '~')
		end++;
	if (end == target || (strcmp(end, " HTTP/1.1") != 0 && strcmp(end, " HTTP/1.0") != 0))
		return false;
	request->fields = end + strlen(end) + 1;
	request->method = line;
	request->target = target;
	*gap = *end = '\0';
	return true;
}

int http_head_parse(struct http_head *head, struct http_request *request)
{
	if (has_control_bytes(head))
		return 400;
	split_lines(head->text);
	if (!parse_request_line(head->text, request))
		return 400;
	for (const char *field = request->fields; *field; field += strlen(field) + 1)
		if (!token_length(field) || field[token_length(field)] != ':')
			return 400;
	return 0;
}

static const char *find_field(const char *fields, const char *name)
{
	size_t length = strlen(name);

	for (const char *field = fields; *field; field += strlen(field) + 1)
		if (!strncasecmp(field, name, length) && field[length] == ':')
			return field + length + 1 + strspn(field + length + 1, " \t");
	return NULL;
}

const char *http_header(const struct http_request *request, const char *name)
{
	return find_field(request->fields, name);
}

const char *http_next_header(const char *value, const char *name)
{
	return find_field(value + strlen(value) + 1, name);
}
