/* What the text of a request means to the server. Each takes time linear in the text. */
#pragma once

#include <stddef.h>

/* Part of a text. It is not terminated. */
struct slice {
	const char *text;
	size_t length;
};

/* As the server takes them: the path decoded, and the next three in lower case. */
struct request_text {
	struct slice path, host, method, agent, cookies;
};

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
