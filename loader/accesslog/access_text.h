/* What the text of a request means to the server. Each takes time linear in the text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Part of a text. It is not terminated. */
struct slice {
	const char *text;
	size_t length;
};

struct request_header {
	struct slice name, value;
};

/* Starts as zeros. It keeps its memory from one request to the next. */
struct headers {
	struct request_header *items;
	size_t count, room;
	/* Most logs show only some. Of those, one that was not sent has a value with no text. */
	bool is_partial;
};

/* As the server takes them: the path decoded, and the next three in lower case. */
struct request_text {
	struct slice path, host, method, agent, cookies;
	struct slice query; /* as it was sent */
	struct headers headers;
};

static inline struct slice slice_of(const char *text)
{
	return (struct slice){ text, strlen(text) };
}

/* In any letter case. */
static inline bool slice_is(struct slice slice, const char *word)
{
	return slice.length == strlen(word) && !strncasecmp(slice.text, word, slice.length);
}

#define for_each_named(it, all, wanted)                                  \
	for (const struct request_header *(it) = (all)->items;           \
	     (all)->count && (it) < (all)->items + (all)->count; (it)++) \
		if (!slice_is((it)->name, wanted))                       \
			continue;                                        \
		else

/* That of the first of that name. It is empty if there is none. */
static inline struct slice headers_value(const struct headers *headers, const char *name)
{
	for_each_named(it, headers, name)
		return it->value;
	return slice_of("");
}

/* Copies @text in lower case, which is never longer. @out may be the text itself. */
struct slice text_fold(struct slice text, char *out);

/* What follows the "?" of a request's target, or nothing. */
struct slice target_query(struct slice target);

/* Takes from *@query the text up to the next @separator. False once it is used up. */
bool slice_next(struct slice *query, char separator, struct slice *parameter);

/* Copies a name or a value with "+" and %XX decoded, which is never longer. */
struct slice query_decode(struct slice text, char *out);

/*
 * The path by which nginx chooses a location: without scheme, host and query, with %XX decoded,
 * and with repeated slashes and dot segments resolved. Empty if there is none. It works in place.
 */
struct slice target_path(char *target);

struct slice host_without_port(struct slice host);

/* The value of the first cookie of that name that has one, or nothing. */
struct slice cookie_find(struct slice cookies, const char *name);

/* The byte that two hexadecimal digits at @text stand for, or -1. */
int hex_byte(const char *text, const char *end);
