#include "commands/common/policy_diff.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

/* A top-level line, or an entry of a top-level block with the lines indented under it. */
static size_t part_length(const char *text)
{
	const char *end = text;

	do
		end += strcspn(end, "\n") + !!strchr(end, '\n');
	while (strspn(end, " ") > 2);
	return end - text;
}

/* From each top-level line to the list of its entries. */
static json_t *split(const char *text)
{
	json_t *keys = json_object(), *entries = NULL;

	for (size_t length; *text; text += length) {
		length = part_length(text);
		if (*text == ' ')
			json_array_append_new(entries, json_stringn(text, length));
		else
			json_object_setn_new(keys, text, length, entries = json_array());
	}
	return keys;
}

static void print_part(FILE *out, char sign, const char *text)
{
	for (int length; *text; text += length + !!text[length]) {
		length = (int)strcspn(text, "\n");
		fprintf(out, "%c %.*s\n", sign, length, text);
	}
}

/* Prints the entries that @others lacks, and returns how many. */
static int print_missing(FILE *out, char sign, const json_t *entries, const json_t *others)
{
	int count = 0;

	for (size_t i = 0; i < json_array_size(entries); i++) {
		size_t other = 0;

		while (other < json_array_size(others) &&
		       !json_equal(json_array_get(entries, i), json_array_get(others, other)))
			other++;
		if (other == json_array_size(others)) {
			print_part(out, sign, json_string_value(json_array_get(entries, i)));
			count++;
		}
	}
	return count;
}

char *policy_diff(const char *before, const char *after)
{
	json_t *old = split(before), *new = split(after), *entries;
	const char *key;
	size_t size;
	char *text;
	FILE *out = must(open_memstream(&text, &size));

	json_object_foreach(old, key, entries) {
		if (json_object_get(new, key))
			continue;
		print_part(out, '-', key);
		print_missing(out, '-', entries, NULL);
	}
	json_object_foreach(new, key, entries) {
		const json_t *was = json_object_get(old, key);

		if (json_equal(was, entries))
			continue;
		print_part(out, was ? ' ' : '+', key);
		/* If only their order differs, it shows them all. */
		if (!(print_missing(out, '-', was, entries) +
		      print_missing(out, '+', entries, was))) {
			print_missing(out, '-', was, NULL);
			print_missing(out, '+', entries, NULL);
		}
	}
	fclose(out);
	json_decref(old);
	json_decref(new);
	return text;
}
