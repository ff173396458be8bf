/* A line's way from its framing, through its format, to the request that the server saw. */
#include "accesslog/access_log.h"

#include <ctype.h>
#include <string.h>

#include "accesslog/internal.h"
#include "base/util.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* As when Compose, with timestamps, shows what a server wrote for syslog. */
#define MAX_STAMPS 3

enum diagnosis {
	DIAGNOSIS_JSON = LOG_PRESETS, /* a lower one is the preset that fits */
	DIAGNOSIS_W3C,
	DIAGNOSIS_TWO_ADDRESSES,
	DIAGNOSIS_CR,
	DIAGNOSIS_NONE,
};

struct log_parser {
	struct log_format format;
	bool saw_host;	   /* at the start of a line */
	__u32 json_logged; /* JSON leaves out a header that was not sent, so any line may show it */
	struct w3c_columns columns;
	proxy_test *is_proxy;
	void *context;
	struct slice latest, bare; /* the latest line, and what was left without its prefixes */
	struct container_stream streams[2];
	struct request_header headers[MAX_LOGGED_HEADERS];
	char room[LOG_MAX_LINE], text[LOG_MAX_LINE + 1];
};

int log_parser_new(const char *format, struct log_parser **parser, struct error *err)
{
	*parser = must(calloc(1, sizeof(**parser)));
	return log_format_compile(format, &(*parser)->format, err);
}

void log_parser_believe(struct log_parser *parser, proxy_test *is_proxy, void *context)
{
	parser->is_proxy = is_proxy;
	parser->context = context;
}

const char *log_header_mark(const struct log_parser *parser)
{
	return parser->format.preset->w3c ? W3C_HEADER : NULL;
}

/* As in Apache's vhost_combined, where the name may be an address too. */
static bool is_host_and_port(struct slice word)
{
	const char *colon = memchr(word.text, ':', word.length);

	return colon && colon > word.text && memrchr(word.text, ':', word.length) == colon &&
	       colon + 1 < word.text + word.length;
}

/* Whether a second "ADDRESS - " comes before the request, as a Host or a user name can make it. */
static bool names_another_client(struct slice rest)
{
	for (take_word(&rest); rest.length && *rest.text != '"';)
		if (is_address(take_word(&rest)) && starts_with(rest, "- "))
			return true;
	return false;
}

/* Leaves the client first. False where the Host header could be taken for it. */
static bool skip_host(struct log_parser *parser, struct slice *line)
{
	struct slice rest = *line, first = take_word(&rest), ahead = rest;

	if (is_address(take_word(&ahead))) {
		/* With a comma it is X-Forwarded-For; with no user after it, identd's answer. */
		if (!starts_with(ahead, "- ") || starts_with(ahead, "- [") ||
		    memchr(first.text, ',', first.length) ||
		    (is_address(first) && !is_host_and_port(first)))
			return false;
		parser->saw_host = true;
		*line = rest;
	}
	return !parser->saw_host || !names_another_client(*line);
}

static bool read_json(struct log_parser *parser, struct slice line, struct log_record *record)
{
	const struct log_format *format = &parser->format;

	if (!log_json_read(format->keys, format->key_count, line, parser->room, record))
		return false;
	for (int field = LOG_ADDRESS; field < LOG_REQUEST; field++)
		if ((!record->texts[field].text ||
		     !is_whole(field, record->texts[field], record->access)) &&
		    field <= LOG_TIME)
			return false;
	return true;
}

/* Servers log whatever they were sent, such as a TLS hello: that has no method or path. */
static void split_request(struct slice texts[LOG_FIELDS])
{
	struct slice target = texts[LOG_REQUEST], method;

	if (!target.text)
		return;
	method = take_word(&target);
	if (!texts[LOG_METHOD].text)
		texts[LOG_METHOD] = target.length ? method : target;
	if (!texts[LOG_PATH].text)
		texts[LOG_PATH] = target;
}

/* nginx writes \xHH, Apache also \" and \\, and HAProxy #HH. "-" stands for nothing. */
static struct slice plain(struct slice text, char escape, bool fold, char **room, const char *limit)
{
	const char *c = text.text ?: "", *end = c + MIN(text.length, (size_t)(limit - *room));
	char *start = *room, *out = start;

	c += text.length == 1 && *c == '-';
	if (!escape || !memchr(c, escape, MAX(end - c, 0))) {
		for (; c < end; c++)
			*out++ = (char)(*c | (fold && *c >= 'A' && *c <= 'Z') * 0x20);
	}
	for (; c < end; out++) {
		bool escaped = escape && *c == escape && c + 1 < end;
		const char *digits = c + 1 + (escape == '\\');
		int byte = escaped && (escape == '#' || c[1] == 'x') ? hex_byte(digits, end) : -1;

		if (byte < 0) {
			c += escaped && escape == '\\' && (c[1] == '"' || c[1] == '\\');
			byte = (unsigned char)*c++;
		} else {
			c = digits + 2;
		}
		*out = (char)(fold && byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte);
	}
	*room = out;
	return (struct slice){ start, out - start };
}

/* With no proxy, Traefik gives the peer again, without its port. */
static bool repeats_peer(struct slice forwarded, struct slice peer)
{
	return peer.length > forwarded.length &&
	       !memcmp(peer.text, forwarded.text, forwarded.length) && is_host_and_port(peer) &&
	       peer.text[forwarded.length] == ':';
}

/* A log has "-", or nothing, for a header that was not sent. */
static struct slice as_header(struct slice value)
{
	if (!value.length || slice_is(value, "-"))
		return (struct slice){};
	return value;
}

static void decode_headers(struct log_record *record, char escape, char **room, const char *limit)
{
	const struct request_text *text = &record->access->text;
	struct headers *headers = &record->headers;
	const struct slice *texts = record->texts;

	for (struct request_header *it = headers->items; it < headers->items + headers->count;
	     it++) {
		if (escape && memchr(it->value.text, escape, it->value.length))
			it->value = plain(it->value, escape, false, room, limit);
		if (headers->is_partial)
			it->value = as_header(it->value);
	}
	if (texts[LOG_HOST].text)
		record_add_header(record, slice_of("Host"), as_header(text->host));
	if (!headers->is_partial)
		return;
	if (texts[LOG_AGENT].text)
		record_add_header(record, slice_of("User-Agent"), as_header(text->agent));
	if (texts[LOG_COOKIE].text)
		record_add_header(record, slice_of("Cookie"), as_header(text->cookies));
	if (texts[LOG_FORWARDED].text)
		record_add_header(record, slice_of("X-Forwarded-For"),
				  as_header(texts[LOG_FORWARDED]));
}

static void decode(struct log_parser *parser, struct log_record *record, char escape)
{
	struct request_text *text = &record->access->text;
	struct slice *texts = record->texts;
	char *room = parser->text, *end = room + LOG_MAX_LINE;
	struct slice target;

	split_request(texts);
	for (int field = LOG_ADDRESS; field < LOG_FIELDS; field++)
		record->access->logged |= !!texts[field].text << field;
	if (texts[LOG_PATH].text && !parser->format.template.lacks_query)
		record->access->logged |= 1U << LOG_QUERY;
	target = plain(texts[LOG_PATH], escape, false, &room, end);
	*room = '\0';
	text->query = target_query(target);
	text->path = target_path(parser->text);
	if (!text->query.length)
		text->query = plain(texts[LOG_QUERY], escape, false, &room, end);
	text->method = plain(texts[LOG_METHOD], escape, true, &room, end);
	text->host = host_without_port(plain(texts[LOG_HOST], escape, true, &room, end));
	text->agent = plain(texts[LOG_AGENT], escape, false, &room, end);
	text->agent = text_fold(text->agent, room - text->agent.length);
	text->cookies = plain(texts[LOG_COOKIE], escape, false, &room, end);
	decode_headers(record, escape, &room, end);
	text->headers = record->headers;
	if (texts[LOG_FORWARDED].length && !repeats_peer(texts[LOG_FORWARDED], texts[LOG_ADDRESS]))
		log_follow_proxies(texts[LOG_FORWARDED], parser->is_proxy, parser->context,
				   record->access);
}

/* nginx's packages and images ship a format that is combined, and then "$http_x_forwarded_for". */
static void find_forwarded(struct slice line, struct slice texts[LOG_FIELDS])
{
	struct slice agent = texts[LOG_AGENT], rest;

	if (!agent.text)
		return;
	rest = from(line, agent.text + agent.length - line.text);
	if (rest.length <= strlen("\" \"\"") || !starts_with(rest, "\" \""))
		return;
	rest = from(rest, strlen("\" \""));
	rest.length--;
	/* With a port, it is rather the upstream's address. */
	if (memchr(rest.text, '"', rest.length + 1) == rest.text + rest.length &&
	    (!is_host_and_port(rest) || memchr(rest.text, ',', rest.length)))
		texts[LOG_FORWARDED] = rest;
}

/* A load balancer logs "GET https://HOST:443/PATH". */
static struct slice host_in(struct slice request)
{
	const char *scheme = memmem(request.text, request.length, "://", strlen("://")), *slash;

	if (!scheme)
		return (struct slice){ "", 0 };
	request = from(request, scheme + strlen("://") - request.text);
	slash = memchr(request.text, '/', request.length);
	return (struct slice){ request.text, slash ? (size_t)(slash - request.text) : 0 };
}

static bool read_text(struct log_parser *parser, struct slice line, struct log_record *record)
{
	const struct log_format *format = &parser->format;

	if (format->preset->balancer && !log_is_stamped(line))
		take_word(&line);
	if (!format->template.count || (format->preset->after_host && !skip_host(parser, &line)) ||
	    !log_template_read(&format->template, line, record))
		return false;
	if (format->preset == log_presets)
		find_forwarded(line, record->texts);
	if (format->preset->balancer)
		record->texts[LOG_HOST] = host_in(record->texts[LOG_REQUEST]);
	return true;
}

static enum log_line read_record(struct log_parser *parser, struct slice line,
				 struct access *access)
{
	const struct log_format *format = &parser->format;
	struct log_record record = { access,
				     .headers = { parser->headers, .room = MAX_LOGGED_HEADERS,
						  .is_partial = true } };

	*access = (struct access){ .duration_ms = -1 };
	if (format->preset->w3c) {
		enum log_line read = log_w3c_read(&parser->columns, line, parser->room, &record);

		if (read == LINE_READ)
			decode(parser, &record, 0);
		return read;
	}
	if (format->key_count && starts_with(line, "{")) {
		if (!read_json(parser, line, &record))
			return LINE_UNREADABLE;
		decode(parser, &record, 0);
		access->logged = parser->json_logged |= access->logged;
		return LINE_READ;
	}
	if (!read_text(parser, line, &record))
		return LINE_UNREADABLE;
	decode(parser, &record, format->preset->hash_escape ? '#' : '\\');
	return LINE_READ;
}

/* A prefix goes first, or it could pass for a first field and leave the Host header as the client.
 */
static enum log_line read_prefixed(struct log_parser *parser, struct slice *line,
				   struct access *access)
{
	const struct log_template *template = &parser->format.template;
	bool time_first = template->variables[0].field == LOG_TIME && !*template->lead;

	for (int i = 0; i < MAX_STAMPS; i++) {
		enum log_line read = LINE_UNREADABLE;

		log_skip_names(&parser->format, line);
		if (!line->length)
			return LINE_SKIPPED;
		if (time_first || !log_is_stamped(*line))
			read = read_record(parser, *line, access);
		if (read != LINE_UNREADABLE || !log_skip_stamp(line))
			return read;
	}
	return LINE_UNREADABLE;
}

enum log_line log_parse(struct log_parser *parser, const char *text, size_t length,
			struct access *access)
{
	struct slice *line = &parser->latest;
	enum log_line framed;

	*line = (struct slice){ text, length };
	if (length > LOG_MAX_LINE)
		return LINE_UNREADABLE;
	if (starts_with(*line, BYTE_ORDER_MARK))
		*line = from(*line, strlen(BYTE_ORDER_MARK));
	framed = log_unwrap(parser->streams, parser->room, line);
	if (framed != LINE_READ)
		return framed;
	*line = trim(*line);
	parser->bare = *line;
	/* Servers escape it, so this is several lines, of which only the first would count. */
	if (memchr(line->text, '\r', line->length))
		return LINE_UNREADABLE;
	return read_prefixed(parser, &parser->bare, access);
}

/* Of a line that no preset reads. */
static enum diagnosis diagnose_shape(struct slice line)
{
	struct slice rest = line, first = take_word(&rest);

	if (memchr(line.text, '\r', line.length))
		return DIAGNOSIS_CR;
	if (starts_with(line, "{") || starts_with(line, "[{"))
		return DIAGNOSIS_JSON;
	if (line.length > strlen("2026-03-04 10:") && line.text[4] == '-' &&
	    isblank((unsigned char)line.text[10]) && line.text[13] == ':')
		return DIAGNOSIS_W3C;
	return is_address(first) && is_address(take_word(&rest)) ? DIAGNOSIS_TWO_ADDRESSES
								 : DIAGNOSIS_NONE;
}

__u32 log_diagnose(const char *text, size_t length)
{
	struct log_parser *parser = must(calloc(1, sizeof(*parser)));
	__u32 diagnosis = DIAGNOSIS_NONE;

	for (__u32 preset = 0; diagnosis >= LOG_PRESETS && preset < LOG_PRESETS; preset++) {
		parser->saw_host = false;
		parser->streams[0].length = parser->streams[1].length = 0;
		/* A preset always compiles. */
		log_format_compile(log_presets[preset].name, &parser->format, &(struct error){});
		if (log_parse(parser, text, length, &(struct access){}) == LINE_READ ||
		    parser->columns.count)
			diagnosis = preset;
		else if (!preset)
			diagnosis = diagnose_shape(parser->bare);
	}
	free(parser);
	return diagnosis;
}

__u32 log_diagnose_latest(const struct log_parser *parser)
{
	return log_diagnose(parser->latest.text, parser->latest.length);
}

struct error log_advice(__u32 diagnosis)
{
	struct error advice;

	if (diagnosis < LOG_PRESETS)
		error_write(&advice, NULL, "give the format \"%s\"", log_presets[diagnosis].name);
	else if (diagnosis == DIAGNOSIS_CR)
		error_write(&advice, NULL, "its lines end in CR alone; change that to LF");
	else if (diagnosis == DIAGNOSIS_W3C)
		error_write(&advice, NULL,
			    "if it is a W3C log, give the format \"w3c\", which needs a line "
			    "\"" W3C_HEADER
			    "\" that names each column, with date, time and c-ip among them");
	else if (diagnosis == DIAGNOSIS_JSON)
		error_write(&advice, NULL,
			    "give its JSON fields, such as {address: ip, time: ts, path: req.uri}, "
			    "with one object on each line");
	else
		error_write(&advice, NULL, "%sgive its format, as nginx's log_format would have it",
			    diagnosis == DIAGNOSIS_TWO_ADDRESSES
				    ? "of its two addresses, either may be a client's header; "
				    : "");
	return advice;
}
