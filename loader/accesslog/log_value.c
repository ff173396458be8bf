/* The fields that have a syntax of their own: addresses, times and numbers. */
#include <ctype.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "accesslog/internal.h"
#include "base/util.h"

#define DIGITS "0123456789"
#define MAX_VALUE_BYTES 63

/* A port may follow, as in 192.0.2.7:80 and [2001:db8::7]:80. HAProxy leaves out the brackets. */
static int read_address(char *text, char next, struct prefix *client)
{
	char *start = text + (*text == '['), *end = start + strspn(start, DIGITS "abcdefABCDEF.:");
	char *colon = memrchr(start, ':', end - start);
	bool has_port = colon && (next == ':' || memchr(start, ':', colon - start) == NULL);
	struct error ignored;
	int length;

	*client = (struct prefix){};
	if (!strncmp(text, "unix:", strlen("unix:")))
		return (int)strlen("unix:") - (next == ':');
	if (end == start || (start > text && *end != ']'))
		return -1;
	if (start == text && has_port)
		end = colon;
	length = (int)(end - text) + (start > text);
	if (next != ':' && text[length] == ':')
		length += 1 + (int)strspn(text + length + 1, DIGITS);
	*end = '\0';
	if (prefix_parse(start, client, &ignored))
		return -1;
	*client = prefix_as_client(*client);
	return length;
}

static const char *read_fraction(const char *text, __u64 *ns)
{
	if (*text == '.')
		for (__u64 unit = NS_PER_S; isdigit((unsigned char)*++text);)
			*ns += (*text - '0') * (unit /= 10);
	return text;
}

/* Seconds since the epoch, or thousandths of them. */
static int read_epoch(const char *text, __u64 *time_ns)
{
	char *end;
	__u64 number = strtoull(text, &end, 10);

	if (end - text != 10 && end - text != 13)
		return -1;
	*time_ns = number * (end - text == 10 ? NS_PER_S : NS_PER_MS);
	return (int)(read_fraction(end, time_ns) - text);
}

/* A time with no zone is this host's. */
static int parse_time(const char *text, __u64 *time_ns)
{
	struct tm given = {}, normal, zone;
	const char *end = strptime(text, "%d/%b/%Y:%T", &given) ?: strptime(text, "%F", &given);
	const char *zoned;
	time_t seconds;

	if (end && text[4] == '-')
		end = *end ? strptime(end + 1, "%T", &given) : NULL;
	if (!end)
		return read_epoch(text, time_ns);
	*time_ns = 0;
	end = read_fraction(end, time_ns);
	normal = given;
	seconds = timegm(&normal);
	zoned = strptime(end, "%z", &zone);
	if (!zoned) {
		localtime_r(&seconds, &zone);
		localtime_r(&(time_t){ seconds - zone.tm_gmtoff }, &zone);
	}
	seconds -= zone.tm_gmtoff;
	/* timegm() carries a field that is out of range, such as 31 February, into the next. */
	if (normal.tm_mday != given.tm_mday || normal.tm_min != given.tm_min || seconds < 0 ||
	    seconds > UINT32_MAX)
		return -1;
	*time_ns += seconds * NS_PER_S;
	return (int)((zoned ?: end) - text);
}

/* Parsing is slow, and the lines of a busy log share their times. */
static int read_time(const char *text, __u64 *time_ns)
{
	static _Thread_local struct {
		char text[MAX_VALUE_BYTES + 1];
		int length;
		__u64 ns;
	} last;

	/* After any other character, a zone might follow. */
	if (last.length <= 0 || !strchr("]\"", last.text[last.length]) ||
	    memcmp(text, last.text, last.length + 1) != 0) {
		memcpy(last.text, text, sizeof(last.text));
		last.length = parse_time(text, &last.ns);
	}
	*time_ns = last.ns;
	return last.length;
}

/* A request that got no answer has "-", or from HAProxy -1. */
static int read_status(const char *text, __u16 *status)
{
	size_t digits = strspn(text, DIGITS);

	*status = digits == 3 ? strtoul(text, NULL, 10) : 0;
	if (*text == '-')
		return 1 + (text[1] == '1');
	return digits == 3 || (digits == 1 && *text == '0') ? (int)digits : -1;
}

static int read_duration(const char *text, double ms_per_unit, int *duration_ms)
{
	char *end;
	double ms = strtod(text, &end) * ms_per_unit;

	*duration_ms = end > text && ms >= 0 && ms < INT32_MAX ? (int)lround(ms) : -1;
	if (end > text)
		return (int)(end - text);
	return *text == '-' ? 1 : -1;
}

int log_value_read(enum log_field field, struct slice value, char next, struct access *access)
{
	char text[MAX_VALUE_BYTES + 1] = {};

	memcpy(text, value.text, MIN(value.length, MAX_VALUE_BYTES));
	switch (field) {
	case LOG_ADDRESS:
		return read_address(text, next, &access->client);
	case LOG_TIME:
		return read_time(text, &access->time_ns);
	case LOG_STATUS:
		return read_status(text, &access->status);
	case LOG_SECONDS:
		return read_duration(text, 1e3, &access->duration_ms);
	default:
		return read_duration(text, field == LOG_MILLISECONDS ? 1 : 1e-6,
				     &access->duration_ms);
	}
}
