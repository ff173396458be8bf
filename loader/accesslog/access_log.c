#include "accesslog/access_log.h"

#include <ctype.h>
#include <netinet/in.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* 0 stands for a digit and a dot for a character that is checked later. */
#define TIME_SHAPE "[00/.../0000:00:00:00 .0000"
#define TIME_LENGTH (sizeof(TIME_SHAPE) - 1)
#define TIME_END "] \""

static struct slice take(struct slice *rest, size_t length)
{
	struct slice taken = { rest->text, length };

	rest->text += length;
	rest->length -= length;
	return taken;
}

static bool skip(struct slice *rest, const char *text)
{
	size_t length = strlen(text);

	if (rest->length < length || memcmp(rest->text, text, length) != 0)
		return false;
	take(rest, length);
	return true;
}

static void skip_spaces(struct slice *rest)
{
	while (rest->length && isspace((unsigned char)*rest->text))
		take(rest, 1);
}

static struct slice take_word(struct slice *rest)
{
	const char *space = memchr(rest->text, ' ', rest->length);
	struct slice word = take(rest, space ? (size_t)(space - rest->text) : rest->length);

	skip_spaces(rest);
	return word;
}

/* Empty if no quote opens here. A line that was cut short ends the field too. */
static struct slice take_quoted(struct slice *rest)
{
	struct slice field;
	size_t length = 0;

	if (!skip(rest, "\""))
		return take(rest, 0);
	while (length < rest->length && rest->text[length] != '"')
		length += rest->text[length] == '\\' && length + 1 < rest->length ? 2 : 1;
	field = take(rest, length);
	skip(rest, "\"");
	skip_spaces(rest);
	if (field.length == 1 && *field.text == '-')
		field.length = 0;
	return field;
}

/* Returns -1 for anything but one to six digits. */
static int number(const char *text, size_t length)
{
	int value = 0;

	if (!length || length > 6)
		return -1;
	for (size_t i = 0; i < length; i++) {
		if (!isdigit((unsigned char)text[i]))
			return -1;
		value = value * 10 + text[i] - '0';
	}
	return value;
}

static bool read_address(struct slice word, struct prefix *address)
{
	char text[INET6_ADDRSTRLEN] = {};
	struct error ignored;

	if (word.length >= sizeof(text))
		return false;
	memcpy(text, word.text, word.length);
	if (strcspn(text, "/") != word.length || prefix_parse(text, address, &ignored))
		return false;
	*address = prefix_as_client(*address);
	return true;
}

static bool is_virtual_host(struct slice word)
{
	const char *colon = memrchr(word.text, ':', word.length);

	return colon && number(colon + 1, word.text + word.length - colon - 1) >= 0;
}

static bool take_client(struct slice *rest, bool strict, struct prefix *client)
{
	struct slice word = take_word(rest), ahead = *rest;
	struct prefix other;

	/* Of two addresses, the first may be the Host header. */
	if (read_address(word, client))
		return !read_address(take_word(&ahead), &other);
	if (!strict)
		return is_virtual_host(word) && read_address(take_word(rest), client);
	*client = (struct prefix){};
	return skip(&word, "unix:");
}

static int read_month(const char *text)
{
	static const char names[][4] = { "Jan", "Feb", "Mar", "Apr", "May", "Jun",
					 "Jul", "Aug", "Sep", "Oct", "Nov", "Dec" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (!strncasecmp(text, names[i], 3))
			return i;
	return -1;
}

/* strptime() would follow the locale, and needs a terminated string. */
static bool read_time(const char text[TIME_LENGTH], __u32 *time_s)
{
	struct tm given = {
		.tm_mday = number(text + 1, 2),
		.tm_mon = read_month(text + 4),
		.tm_year = number(text + 8, 4) - 1900,
		.tm_hour = number(text + 13, 2),
		.tm_min = number(text + 16, 2),
		.tm_sec = number(text + 19, 2),
	};
	int zone_s = number(text + 23, 2) * 3600 + number(text + 25, 2) * 60;
	struct tm normal = given;
	char sign = text[22];
	__s64 seconds;

	for (size_t i = 0; i < TIME_LENGTH; i++)
		if (TIME_SHAPE[i] == '0' ? !isdigit((unsigned char)text[i])
					 : TIME_SHAPE[i] != '.' && TIME_SHAPE[i] != text[i])
			return false;
	if (sign != '+' && sign != '-')
		return false;
	seconds = timegm(&normal) + (sign == '-' ? zone_s : -zone_s);
	*time_s = seconds;
	/* timegm() carries a field that is out of range, such as 31 February, into the next. */
	return normal.tm_mon == given.tm_mon && normal.tm_mday == given.tm_mday &&
	       normal.tm_hour == given.tm_hour && normal.tm_min == given.tm_min && seconds >= 0 &&
	       seconds <= UINT32_MAX;
}

/*
 * The client chooses the user name, which may hold spaces and a time of its own. It cannot hold a
 * bare quote, so the true time is the one just before the quote that opens the request.
 */
static bool take_time(struct slice *rest, __u32 *time_s)
{
	const char *end = memmem(rest->text, rest->length, TIME_END, strlen(TIME_END));

	if (!end || (size_t)(end - rest->text) < TIME_LENGTH)
		return false;
	take(rest, end - rest->text + strlen("] "));
	return read_time(end - TIME_LENGTH, time_s);
}

/* Servers log whatever they were sent, such as a TLS hello: that has no method or path. */
static void read_request(struct slice request, struct access *access)
{
	struct slice method = take_word(&request), version;
	const char *space = memrchr(request.text, ' ', request.length);

	access->method = request.length ? method : request;
	access->path = request;
	if (!space)
		return;
	take(&request, space - request.text);
	version = request;
	if (skip(&version, " HTTP/"))
		access->path.length -= request.length;
}

/* nginx writes $request_time with three decimals. */
static int read_duration_ms(struct slice word)
{
	int seconds, ms;

	if (word.length < strlen("0.000") || word.text[word.length - 4] != '.')
		return -1;
	seconds = number(word.text, word.length - 4);
	ms = number(word.text + word.length - 3, 3);
	return seconds < 0 || ms < 0 ? -1 : seconds * 1000 + ms;
}

static bool parse(const char *line, size_t length, bool strict, struct access *access)
{
	struct slice rest = { line, length }, status;
	int code;

	while (rest.length && isspace((unsigned char)line[rest.length - 1]))
		rest.length--;
	skip(&rest, BYTE_ORDER_MARK);
	skip_spaces(&rest);
	/* Servers escape it, so this is several lines, of which only the first would count. */
	if (memchr(rest.text, '\r', rest.length))
		return false;
	if (!take_client(&rest, strict, &access->client) || !take_time(&rest, &access->time_s))
		return false;
	read_request(take_quoted(&rest), access);
	status = take_word(&rest);
	code = number(status.text, status.length);
	if (status.length != 3 || code < 0)
		return false;
	access->status = code;

	take_word(&rest);   /* bytes */
	take_quoted(&rest); /* referer */
	access->agent = take_quoted(&rest);
	access->duration_ms = read_duration_ms(take_word(&rest));
	access->logs_cookies = access->duration_ms >= 0 && rest.length && *rest.text == '"' &&
			       memchr(rest.text + 1, '"', rest.length - 1);
	access->cookie = access->duration_ms < 0 ? take(&rest, 0) : take_quoted(&rest);
	return true;
}

bool access_log_parse(const char *line, size_t length, struct access *access)
{
	return parse(line, length, false, access);
}

bool access_log_parse_strict(const char *line, size_t length, struct access *access)
{
	return parse(line, length, true, access);
}
