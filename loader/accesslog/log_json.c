/* Picking fields from a line of JSON as it streams by: building a tree is too slow for a log. */
#include <string.h>

#include "accesslog/internal.h"
#include "base/json_scan.h"
#include "base/util.h"

#define MAX_DEPTH 16

struct field_picker {
	const struct json_key *keys;
	int key_count;
	struct log_record *record;
	char *room, *room_end;
	int depth;
	/* For each open object: the keys that lead into it, and how long their path is so far. */
	__u32 inside[MAX_DEPTH + 1];
	size_t offset[MAX_DEPTH + 1];
	__u32 at_value; /* the keys whose path ends at the value that comes next */
	int rank[LOG_FIELDS];
	struct slice header; /* the name of the one whose value comes next, if it has any text */
	bool header_has_value;
};

static struct slice keep(struct field_picker *walk, const char *text, size_t length)
{
	struct slice copy = { walk->room, MIN(length, (size_t)(walk->room_end - walk->room)) };

	walk->room = mempcpy(walk->room, text, copy.length);
	return copy;
}

/* @start is what the keys of headers begin with. If it is empty, the object holds them all. */
static void on_header_key(struct field_picker *walk, const char *start, struct slice key)
{
	char *name = walk->room;

	if (!starts_with(key, start) || strchr(start, '.'))
		return;
	if (!*start && !walk->record->headers.count)
		walk->record->headers.is_partial = false;
	walk->header = keep(walk, key.text + strlen(start), key.length - strlen(start));
	for (; *start && name < walk->room; name++)
		if (*name == '_')
			*name = '-';
	/* Caddy leaves out the value of a cookie or a password. */
	record_add_header(walk->record, walk->header, slice_of(""));
	walk->header_has_value = false;
}

static void on_header_value(struct field_picker *walk, struct slice value)
{
	struct headers *headers = &walk->record->headers;

	if (!walk->header_has_value && headers->count < headers->room)
		headers->count--;
	record_add_header(walk->record, walk->header, value);
	walk->header_has_value = true;
}

static void on_key(struct field_picker *walk, const char *name, size_t length)
{
	int depth = walk->depth;

	walk->at_value = 0;
	walk->header.length = 0;
	if (depth >= MAX_DEPTH)
		return;
	walk->inside[depth + 1] = 0;
	walk->offset[depth + 1] = walk->offset[depth] + length + 1;
	for (__u32 rest = walk->inside[depth]; rest; rest &= rest - 1) {
		const char *path = walk->keys[__builtin_ctz(rest)].path + walk->offset[depth];

		if (walk->keys[__builtin_ctz(rest)].field == LOG_HEADERS)
			on_header_key(walk, path, (struct slice){ name, length });
		if (*path != *name || strnlen(path, length) < length ||
		    memcmp(path, name, length) != 0)
			continue;
		if (!path[length])
			walk->at_value |= rest & -rest;
		else if (path[length] == '.')
			walk->inside[depth + 1] |= rest & -rest;
	}
}

/*
 * Of several keys for one field, the last in the mapping counts. Of an array the first item does,
 * except that a proxy's own X-Forwarded-For comes after any that the client sent.
 */
static void on_text(struct field_picker *walk, const char *text, size_t length)
{
	if (walk->header.length)
		on_header_value(walk, keep(walk, text, length));
	for (__u32 rest = walk->at_value; rest; rest &= rest - 1) {
		int key = __builtin_ctz(rest);
		enum log_field field = walk->keys[key].field;

		if (walk->rank[field] > key + (field == LOG_FORWARDED) ||
		    length > (size_t)(walk->room_end - walk->room))
			continue;
		/* nginx logs a header that was not sent as empty, or as "-". */
		if (field == LOG_FORWARDED && length <= strlen("-") && walk->rank[field] <= key)
			continue;
		walk->rank[field] = key + 1;
		walk->record->texts[field] = keep(walk, text, length);
	}
}

/* Arrays are looked through: their items stand at the array's own key. */
static bool on_token(void *context, const struct json_token *token)
{
	struct field_picker *walk = context;

	switch (token->kind) {
	case TOKEN_OBJECT:
		walk->depth++;
		break;
	case TOKEN_OBJECT_END:
		walk->at_value = 0;
		walk->header.length = 0;
		walk->depth--;
		break;
	case TOKEN_KEY:
		on_key(walk, token->text, token->length);
		break;
	case TOKEN_TEXT:
		on_text(walk, token->text, token->length);
		break;
	default:
		break;
	}
	return true;
}

bool log_json_read(const struct json_key *keys, int count, struct slice line, char *room,
		   struct log_record *record)
{
	struct field_picker walk = {
		keys, count, record, room, room + LOG_MAX_LINE, .inside[1] = (1U << count) - 1
	};

	return json_scan_line(line.text, line.length, on_token, &walk);
}
