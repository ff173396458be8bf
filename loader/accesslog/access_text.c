#include "accesslog/access_text.h"

#include <ctype.h>
#include <sodium.h>
#include <string.h>

/* The byte that two hexadecimal digits at @text stand for, or -1. */
static int hex_byte(const char *text, const char *end)
{
	unsigned char byte;

	if (end - text < 2 || sodium_hex2bin(&byte, 1, text, 2, NULL, NULL, NULL))
		return -1;
	return byte;
}

/* nginx writes \xHH. Apache also writes \" and \\. */
static size_t unescape(struct slice field, char *out)
{
	const char *c = field.text, *end = c + field.length;
	size_t length = 0;

	while (c < end) {
		bool escape = *c == '\\' && c + 1 < end;
		int byte = escape && c[1] == 'x' ? hex_byte(c + 2, end) : -1;

		if (byte >= 0) {
			out[length++] = (char)byte;
			c += strlen("\\xHH");
		} else {
			c += escape && (c[1] == '"' || c[1] == '\\');
			out[length++] = *c++;
		}
	}
	return length;
}

/* The first @length bytes of @path end with a whole segment. Returns how many of them stay. */
static size_t resolve_dots(const char *path, size_t length)
{
	if (length >= 2 && !memcmp(path + length - 2, "/.", 2))
		return length - 1;
	if (length < 3 || memcmp(path + length - 3, "/..", 3) != 0)
		return length;
	length -= 3;
	while (length && path[length - 1] != '/')
		length--;
	return length ?: 1;
}

struct slice target_path(char *target)
{
	const char *c = target, *end = target + strcspn(target, "?# ");
	char *out = target;
	size_t length = 1;

	if (*out != '/') {
		c = memmem(out, end - out, "://", strlen("://"));
		if (!c)
			return (struct slice){ out, 0 };
		c += strlen("://");
		c = memchr(c, '/', end - c) ?: end;
	}
	/* In place: what is written never overtakes what is read. */
	*out = '/';
	while (c < end) {
		int byte = *c == '%' ? hex_byte(c + 1, end) : -1;
		char next = (char)(byte < 0 ? *c : byte);

		c += byte < 0 ? 1 : strlen("%XX");
		if (next == '/')
			length = resolve_dots(out, length);
		if (next != '/' || out[length - 1] != '/')
			out[length++] = next;
	}
	return (struct slice){ out, resolve_dots(out, length) };
}

struct slice access_path(const struct access *access, char *out)
{
	out[unescape(access->path, out)] = '\0';
	return target_path(out);
}

struct slice access_agent(const struct access *access, char *out)
{
	size_t length = unescape(access->agent, out);

	for (size_t i = 0; i < length; i++)
		out[i] = (char)tolower((unsigned char)out[i]);
	return (struct slice){ out, length };
}

struct slice cookie_find(struct slice cookies, const char *name)
{
	const char *c = cookies.text ?: "", *end = c + cookies.length;
	size_t length = strlen(name);

	while (c < end) {
		const char *stop = memchr(c, ';', end - c) ?: end;

		while (c < stop && *c == ' ')
			c++;
		if ((size_t)(stop - c) > length + 1 && !memcmp(c, name, length) && c[length] == '=')
			return (struct slice){ c + length + 1, stop - c - length - 1 };
		c = stop + (stop < end);
	}
	return (struct slice){};
}
