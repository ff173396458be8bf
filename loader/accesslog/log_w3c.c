/* The W3C extended format, of IIS and CloudFront. A header names the columns, and may change. */
#include <strings.h>

#include "accesslog/internal.h"
#include "base/util.h"

enum column {
	COLUMN_OTHER,
	COLUMN_DATE,
	COLUMN_TIME,
	COLUMN_CLIENT,
	COLUMN_STATUS,
	COLUMN_TAKEN,
	COLUMN_METHOD,
	COLUMN_PATH,
	COLUMN_QUERY,
	COLUMN_HOST,
	COLUMN_ALIAS, /* CloudFront's cs(Host) is its own name, and this the one that was asked for
		       */
	COLUMN_AGENT,
	COLUMN_COOKIE,
	COLUMN_FORWARDED,
	COLUMN_REFERER,
	COLUMNS
};

static const struct {
	const char *name;
	enum column column;
} names[] = {
	{ "date", COLUMN_DATE },
	{ "time", COLUMN_TIME },
	{ "c-ip", COLUMN_CLIENT },
	{ "sc-status", COLUMN_STATUS },
	{ "time-taken", COLUMN_TAKEN },
	{ "cs-method", COLUMN_METHOD },
	{ "cs-uri-stem", COLUMN_PATH },
	{ "cs-uri", COLUMN_PATH },
	{ "cs-uri-query", COLUMN_QUERY },
	{ "cs-host", COLUMN_HOST },
	{ "cs(Host)", COLUMN_HOST },
	{ "x-host-header", COLUMN_ALIAS },
	{ "cs(User-Agent)", COLUMN_AGENT },
	{ "cs(Cookie)", COLUMN_COOKIE },
	{ "cs(Referer)", COLUMN_REFERER },
	{ "x-forwarded-for", COLUMN_FORWARDED },
	{ "cs(X-Forwarded-For)", COLUMN_FORWARDED },
};

/* Leaves no text in *@rest after the last value. With @quotes, a value may be in them. */
static struct slice take_value(struct slice *rest, char separator, bool quotes)
{
	const char *end = rest->text + rest->length, *start = rest->text, *stop = NULL;
	struct slice value;

	if (quotes && starts_with(*rest, "\""))
		stop = memchr(start + 1, '"', end - start - 1);
	if (stop) {
		value = (struct slice){ start + 1, stop - start - 1 };
		stop = memchr(stop, separator, end - stop);
	} else {
		stop = memchr(start, separator, end - start);
		value = (struct slice){ start, (stop ?: end) - start };
	}
	while (stop && separator == ' ' && stop + 1 < end && stop[1] == ' ')
		stop++;
	*rest = stop ? (struct slice){ stop + 1, end - stop - 1 } : (struct slice){};
	return value;
}

static char separator_of(struct slice line)
{
	return memchr(line.text, '\t', line.length) ? '\t' : ' ';
}

static void read_header(struct w3c_columns *columns, struct slice rest)
{
	const __u32 needed = 1U << COLUMN_DATE | 1U << COLUMN_TIME | 1U << COLUMN_CLIENT;
	char separator = separator_of(rest);
	__u32 found = 0;

	*columns = (struct w3c_columns){};
	for (; rest.text && columns->count < MAX_W3C_COLUMNS; columns->count++) {
		struct slice name = take_value(&rest, separator, false);

		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			if (strlen(names[i].name) == name.length &&
			    !strncasecmp(names[i].name, name.text, name.length))
				columns->roles[columns->count] = names[i].column;
		found |= 1U << columns->roles[columns->count];
	}
	if (rest.text || needed & ~found)
		columns->count = 0;
}

/* With a column too many or too few, another could be taken for the client. */
static bool split(const struct w3c_columns *columns, struct slice rest, bool quotes,
		  struct slice values[COLUMNS])
{
	char separator = separator_of(rest);
	int i = 0;

	while (rest.text && i < columns->count)
		values[columns->roles[i++]] = take_value(&rest, separator, quotes);
	return !rest.text && i == columns->count;
}

/* CloudFront writes a byte as %XX, and IIS a space as "+". A path keeps all but its %25. */
static struct slice unescape(struct slice text, bool is_path, bool pluses, char **room)
{
	char *start = *room;
	const char *end;

	if (!text.text)
		return text;
	end = text.text + text.length;
	for (const char *c = text.text; c < end; c++) {
		int byte = *c == '%' ? hex_byte(c + 1, end) : -1;

		if (byte >= 0 && (!is_path || byte == '%'))
			c += strlen("XX");
		else
			byte = *c == '+' && pluses ? ' ' : *c;
		*(*room)++ = (char)byte;
	}
	return (struct slice){ start, *room - start };
}

/* Times are in UTC. IIS counts the time taken in whole milliseconds, and CloudFront in seconds. */
static bool read_numbers(const struct slice values[COLUMNS], struct log_record *record)
{
	struct slice date = values[COLUMN_DATE], time = values[COLUMN_TIME],
		     taken = values[COLUMN_TAKEN];
	char stamp[48], *end;

	if (date.length + time.length + strlen("TZ]") > sizeof(stamp) ||
	    !values[COLUMN_CLIENT].length ||
	    !is_whole(LOG_ADDRESS, values[COLUMN_CLIENT], record->access))
		return false;
	end = mempcpy(mempcpy(stamp, date.text, date.length), "T", 1);
	end = mempcpy(mempcpy(end, time.text, time.length), "Z]", strlen("Z]"));
	if (log_value_read(LOG_TIME, (struct slice){ stamp, end - stamp }, ']', record->access) !=
	    end - stamp - 1)
		return false;
	record->texts[LOG_ADDRESS] = values[COLUMN_CLIENT];
	record->texts[LOG_TIME] = time;
	if (values[COLUMN_STATUS].text &&
	    is_whole(LOG_STATUS, values[COLUMN_STATUS], record->access))
		record->texts[LOG_STATUS] = values[COLUMN_STATUS];
	if (taken.text) {
		enum log_field unit =
			memchr(taken.text, '.', taken.length) ? LOG_SECONDS : LOG_MILLISECONDS;

		if (is_whole(unit, taken, record->access))
			record->texts[unit] = taken;
	}
	return true;
}

enum log_line log_w3c_read(struct w3c_columns *columns, struct slice line, char *room,
			   struct log_record *record)
{
	struct slice values[COLUMNS] = {}, *texts = record->texts;
	bool pluses = separator_of(line) == ' ';

	if (starts_with(line, W3C_HEADER))
		read_header(columns, trim(from(line, strlen(W3C_HEADER))));
	if (starts_with(line, "#"))
		return LINE_SKIPPED;
	/* IIS leaves a client's quotes as they are, so they count only if the line needs them to.
	 */
	if (!columns->count ||
	    (!split(columns, line, false, values) && !split(columns, line, true, values)) ||
	    !read_numbers(values, record))
		return LINE_UNREADABLE;
	texts[LOG_PATH] = unescape(values[COLUMN_PATH], true, false, &room);
	if (values[COLUMN_PATH].text && values[COLUMN_QUERY].text &&
	    !(values[COLUMN_QUERY].length == 1 && *values[COLUMN_QUERY].text == '-')) {
		*room++ = '?';
		texts[LOG_PATH].length +=
			1 + unescape(values[COLUMN_QUERY], true, false, &room).length;
	}
	texts[LOG_METHOD] = values[COLUMN_METHOD];
	texts[LOG_HOST] = values[values[COLUMN_ALIAS].text ? COLUMN_ALIAS : COLUMN_HOST];
	texts[LOG_AGENT] = unescape(values[COLUMN_AGENT], false, pluses, &room);
	texts[LOG_COOKIE] = unescape(values[COLUMN_COOKIE], false, pluses, &room);
	texts[LOG_FORWARDED] = unescape(values[COLUMN_FORWARDED], false, pluses, &room);
	if (values[COLUMN_REFERER].text)
		record_add_header(record, slice_of("Referer"), values[COLUMN_REFERER]);
	return LINE_READ;
}
