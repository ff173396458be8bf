/* A line's way from its framing, through its format, to the request that the server saw. */
#include "accesslog/access_log.h"

#include <ctype.h>
#include <string.h>

#include "accesslog/internal.h"
#include "base/util.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define DOCKER_KEY "\"log\":"

enum diagnosis {
	DIAGNOSIS_JSON = LOG_PRESETS, /* a lower one is the preset that fits */
	DIAGNOSIS_TWO_ADDRESSES,
	DIAGNOSIS_CR,
	DIAGNOSIS_NONE,
};

struct log_parser {
	struct log_format format;
	bool saw_host;	   /* at the start of a line */
	__u32 json_logged; /* JSON leaves out a header that was not sent, so any line may show it */
	/* Docker cuts a line at 16 KiB, and the next piece could start with a client's text. */
	struct docker_stream {
		size_t length; /* beyond its room, if the line is too long */
		char text[LOG_MAX_LINE];
	} streams[2];
	char json[LOG_MAX_LINE], text[LOG_MAX_LINE + 1];
};

int log_parser_new(const char *format, struct log_parser **parser, struct error *err)
{
	*parser = must(calloc(1, sizeof(**parser)));
	return log_format_compile(format, &(*parser)->format, err);
}

static bool starts_with(struct slice slice, const char *text)
{
	return slice.length >= strlen(text) && !memcmp(slice.text, text, strlen(text));
}

static struct slice from(struct slice slice, size_t offset)
{
	return (struct slice){ slice.text + offset, slice.length - offset };
}

static struct slice trim(struct slice line)
{
	while (line.length && isspace((unsigned char)line.text[line.length - 1]))
		line.length--;
	while (line.length && isspace((unsigned char)*line.text))
		line = from(line, 1);
	return line;
}

static struct slice take_word(struct slice *rest)
{
	const char *space = memchr(rest->text, ' ', rest->length);
	struct slice word = { rest->text, space ? (size_t)(space - rest->text) : rest->length };

	*rest = trim(from(*rest, word.length));
	return word;
}

static bool is_whole(enum log_field field, struct slice word, struct access *access)
{
	return log_value_read(field, word, 0, access) == (int)word.length;
}

static bool is_address(struct slice word)
{
	return word.length && is_whole(LOG_ADDRESS, word, &(struct access){});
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

/* [<PRIORITY>]TIME [HOST] TAG: MESSAGE, with the time of RFC 3164 or of RFC 3339. */
static bool skip_syslog(struct slice *line)
{
	const char *priority =
		starts_with(*line, "<") ? memchr(line->text, '>', line->length) : NULL;
	struct slice word;

	*line = from(*line, priority ? priority + 1 - line->text : 0);
	word = take_word(line);
	if (word.length == strlen("Jan") && isalpha((unsigned char)*word.text)) {
		take_word(line);
		take_word(line);
	} else if (!is_whole(LOG_TIME, word, &(struct access){})) {
		return false;
	}
	for (int i = 0; i < 2; i++) {
		word = take_word(line);
		if (word.length && word.text[word.length - 1] == ':')
			return true;
	}
	return false;
}

static enum log_line skip_docker(struct log_parser *parser, struct slice *line)
{
	static const struct json_key keys[] = { { LOG_REQUEST, "log" }, { LOG_HOST, "stream" } };
	struct log_record record = {};
	struct slice *piece = &record.texts[LOG_REQUEST];
	struct docker_stream *stream;

	if (!starts_with(*line, "{") ||
	    !memmem(line->text, line->length, DOCKER_KEY, strlen(DOCKER_KEY)) ||
	    !log_json_read(keys, ARRAY_SIZE(keys), *line, parser->json, &record) || !piece->text ||
	    !record.texts[LOG_HOST].text)
		return LINE_READ;
	stream = &parser->streams[starts_with(record.texts[LOG_HOST], "stderr")];
	if (stream->length + piece->length <= LOG_MAX_LINE)
		memcpy(stream->text + stream->length, piece->text, piece->length);
	stream->length += piece->length;
	if (!piece->length || piece->text[piece->length - 1] != '\n')
		return LINE_SKIPPED;
	*line = (struct slice){ stream->text, stream->length };
	stream->length = 0;
	return line->length <= LOG_MAX_LINE ? LINE_READ : LINE_UNREADABLE;
}

static bool read_json(struct log_parser *parser, struct slice line, struct log_record *record)
{
	const struct log_format *format = &parser->format;

	if (!log_json_read(format->keys, format->key_count, line, parser->json, record))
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

	for (c += text.length == 1 && *c == '-'; c < end; out++) {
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

static void decode(struct log_parser *parser, struct log_record *record, char escape)
{
	struct request_text *text = &record->access->text;
	struct slice *texts = record->texts;
	char *room = parser->text, *end = room + LOG_MAX_LINE;

	split_request(texts);
	for (int field = LOG_ADDRESS; field < LOG_FIELDS; field++)
		record->access->logged |= !!texts[field].text << field;
	plain(texts[LOG_PATH], escape, false, &room, end);
	*room = '\0';
	text->path = target_path(parser->text);
	text->method = plain(texts[LOG_METHOD], escape, true, &room, end);
	text->host = host_without_port(plain(texts[LOG_HOST], escape, true, &room, end));
	text->agent = plain(texts[LOG_AGENT], escape, true, &room, end);
	text->cookies = plain(texts[LOG_COOKIE], escape, false, &room, end);
}

static bool read_record(struct log_parser *parser, struct slice line, struct access *access)
{
	const struct log_format *format = &parser->format;
	struct log_record record = { access };

	*access = (struct access){ .duration_ms = -1 };
	if (format->key_count && starts_with(line, "{")) {
		if (!read_json(parser, line, &record))
			return false;
		decode(parser, &record, 0);
		access->logged = parser->json_logged |= access->logged;
		return true;
	}
	if (!format->template.count || (format->preset->after_host && !skip_host(parser, &line)) ||
	    !log_template_read(&format->template, line, &record))
		return false;
	decode(parser, &record, format->preset->hash_escape ? '#' : '\\');
	return true;
}

enum log_line log_parse(struct log_parser *parser, const char *text, size_t length,
			struct access *access)
{
	struct slice line = { text, length };
	enum log_line framed;

	if (starts_with(line, BYTE_ORDER_MARK))
		line = from(line, strlen(BYTE_ORDER_MARK));
	framed = length > LOG_MAX_LINE ? LINE_UNREADABLE : skip_docker(parser, &line);
	if (framed != LINE_READ)
		return framed;
	line = trim(line);
	if (!line.length)
		return LINE_SKIPPED;
	/* Servers escape it, so this is several lines, of which only the first would count. */
	if (memchr(line.text, '\r', line.length))
		return LINE_UNREADABLE;
	if (read_record(parser, line, access) ||
	    (skip_syslog(&line) && read_record(parser, line, access)))
		return LINE_READ;
	return LINE_UNREADABLE;
}

__u32 log_diagnose(const char *text, size_t length)
{
	struct slice line = trim((struct slice){ text, length });

	for (__u32 preset = 0; preset < LOG_PRESETS; preset++) {
		struct log_parser *parser;
		bool fits = !log_parser_new(log_presets[preset].name, &parser, &(struct error){}) &&
			    log_parse(parser, text, length, &(struct access){}) == LINE_READ;

		free(parser);
		if (fits)
			return preset;
	}
	if (memchr(line.text, '\r', line.length))
		return DIAGNOSIS_CR;
	if (starts_with(line, "{") || starts_with(line, "[{"))
		return DIAGNOSIS_JSON;
	if (!is_address(take_word(&line)))
		return DIAGNOSIS_NONE;
	return is_address(take_word(&line)) ? DIAGNOSIS_TWO_ADDRESSES : DIAGNOSIS_NONE;
}

struct error log_advice(__u32 diagnosis)
{
	struct error advice;

	if (diagnosis < LOG_PRESETS)
		error_write(&advice, NULL, "give the format \"%s\"", log_presets[diagnosis].name);
	else if (diagnosis == DIAGNOSIS_CR)
		error_write(&advice, NULL, "its lines end in CR alone; change that to LF");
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
