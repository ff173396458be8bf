/* Lists in JSON. Publishers agree on no schema, so every string that is an address counts. */
#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <string.h>

#include "base/util.h"
#include "policy/lists/listfile.h"

struct walk {
	struct listfile *file;
	const char *latest; /* the string that was being read, for an error's line */
};

static int read_string(struct walk *walk, const char *text, struct error *err)
{
	struct range range;

	text += strspn(text, " ");
	/* Prose and URLs may mention an address without listing it. */
	if (!listfile_resembles_address(text) ||
	    (text[strspn(text, ADDRESS_CHARACTERS " ")] && !isdigit((unsigned char)*text)))
		return 0;
	walk->latest = text;
	return range_parse(text, &range, err) ?: listfile_add(walk->file, &range, err);
}

/* The address under a key such as "start", "ip_start" or "startAddress". */
static const char *find_end(json_t *object, const char *word, const char *synonym)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value) {
		const char *text = json_string_value(value);

		if (text && (strcasestr(key, word) || strcasestr(key, synonym)) &&
		    listfile_resembles_address(text))
			return text;
	}
	return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth. */
static int read_value(struct walk *walk, json_t *json, struct error *err)
{
	const char *first = find_end(json, "start", "first"), *last = find_end(json, "end", "last");
	const char *key;
	json_t *value;
	int ret = 0;

	if (json_is_string(json))
		return read_string(walk, json_string_value(json), err);
	if (first && last) {
		walk->latest = first;
		return listfile_add_ends(walk->file, first, last, err);
	}
	for (size_t i = 0; !ret && i < json_array_size(json); i++)
		ret = read_value(walk, json_array_get(json, i), err);
	json_object_foreach(json, key, value)
		ret = ret ?: read_string(walk, key, err) ?: read_value(walk, value, err);
	return ret;
}

static void count_lines(struct listfile *file, const char *text, const char *end)
{
	for (; text < end; text++)
		file->line += *text == '\n';
}

/* jansson keeps no positions, so a string is blamed where it first appears. */
static void blame(const struct walk *walk, const char *text, size_t len)
{
	char quoted[128];
	const char *found;

	snprintf(quoted, sizeof(quoted), "%s\"", walk->latest);
	found = memmem(text, len, quoted, strlen(quoted));
	count_lines(walk->file, text, found ?: text);
}

static int read_values(struct listfile *file, const char *text, const char *end, struct error *err)
{
	while (text < end) {
		struct walk walk = { file, "" };
		json_error_t error;
		json_t *json;
		int ret;

		if (isspace((unsigned char)*text)) {
			file->line += *text++ == '\n';
			continue;
		}
		/* Of a repeated key's values, all but the last would be lost. */
		json = json_loadb(text, end - text,
				  JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES |
					  JSON_DECODE_INT_AS_REAL,
				  &error);
		if (!json) {
			file->line += MAX(error.line, 1) - 1;
			return error_set(err, -EINVAL, "invalid JSON: %s", error.text);
		}
		ret = read_value(&walk, json, err);
		if (ret)
			blame(&walk, text, error.position);
		json_decref(json);
		if (ret)
			return ret;
		count_lines(file, text, text + error.position);
		text += error.position;
	}
	return 0;
}

int listfile_read_json(struct listfile *file, struct error *err)
{
	char *text = must(malloc(LIST_MAX_JSON_BYTES + 1));
	size_t len = fread(text, 1, LIST_MAX_JSON_BYTES + 1, file->stream);
	int ret;

	if (ferror(file->stream))
		ret = error_set(err, -EIO, "%s", error_words(-errno));
	else if (len > LIST_MAX_JSON_BYTES)
		ret = error_set(err, -EFBIG,
				"a list in JSON may be at most %d MiB; write an address a line",
				LIST_MAX_JSON_BYTES >> 20);
	else
		ret = read_values(file, text, text + len, err);
	free(text);
	return ret;
}
