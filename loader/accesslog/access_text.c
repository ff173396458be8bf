#include "accesslog/access_text.h"

#include <sodium.h>
#include <string.h>
#include <unicase.h>
#include <unistr.h>

int hex_byte(const char *text, const char *end)
{
	unsigned char byte;

	if (end - text < 2 || sodium_hex2bin(&byte, 1, text, 2, NULL, NULL, NULL))
		return -1;
	return byte;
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

/* Letter by letter, as Caddy does: it serves /k to a client that asks with the Kelvin sign. */
struct slice text_fold(struct slice text, char *out)
{
	const uint8_t *at = (const uint8_t *)text.text, *end = at + text.length;
	char *next = out;

	while (at < end) {
		ucs4_t letter;
		int size, written = 0;

		if (*at < 0x80) {
			*next++ = (char)(*at >= 'A' && *at <= 'Z' ? *at - 'A' + 'a' : *at);
			at++;
			continue;
		}
		size = u8_mbtoucr(&letter, at, end - at);
		if (size > 0)
			written = u8_uctomb((uint8_t *)next, uc_tolower(letter), size);
		/* What is not UTF-8 stays as it is, and so do the two letters that would grow. */
		if (written <= 0) {
			*next = (char)*at;
			size = written = 1;
		}
		at += size;
		next += written;
	}
	return (struct slice){ out, next - out };
}

static struct slice up_to(struct slice text, char stop)
{
	const char *found = memchr(text.text, stop, text.length);

	if (found)
		text.length = found - text.text;
	return text;
}

struct slice target_query(struct slice target)
{
	const char *mark = memchr(target.text, '?', target.length);

	if (!mark)
		return slice_of("");
	target = up_to(up_to(target, ' '), '#');
	if (mark >= target.text + target.length)
		return slice_of("");
	return (struct slice){ mark + 1, target.text + target.length - mark - 1 };
}

bool slice_next(struct slice *query, char separator, struct slice *parameter)
{
	while (query->length && *query->text == separator) {
		query->text++;
		query->length--;
	}
	if (!query->length)
		return false;
	*parameter = up_to(*query, separator);
	query->text += parameter->length;
	query->length -= parameter->length;
	return true;
}

struct slice query_decode(struct slice text, char *out)
{
	const char *end = text.text + text.length;
	size_t length = 0;

	for (const char *c = text.text; c < end; c++) {
		int byte = *c == '%' ? hex_byte(c + 1, end) : -1;

		if (byte >= 0)
			c += strlen("XX");
		else
			byte = *c == '+' ? ' ' : *c;
		out[length++] = (char)byte;
	}
	return (struct slice){ out, length };
}

struct slice host_without_port(struct slice host)
{
	const char *colon = memrchr(host.text, ':', host.length);

	if (colon && host.text[host.length - 1] != ']')
		host.length = colon - host.text;
	host.length -= host.length && host.text[host.length - 1] == '.';
	return host;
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
