/* What the readers of a log's formats share. */
#pragma once

#include <ctype.h>
#include <string.h>

#include "accesslog/access_log.h"

#define MAX_VARIABLES 96
#define MAX_JSON_KEYS 30
#define MAX_LOGGED_HEADERS 64
#define MAX_W3C_COLUMNS 128
#define W3C_HEADER "#Fields:"

static inline bool starts_with(struct slice slice, const char *text)
{
	return slice.length >= strlen(text) && !memcmp(slice.text, text, strlen(text));
}

static inline struct slice from(struct slice slice, size_t offset)
{
	return (struct slice){ slice.text + offset, slice.length - offset };
}

static inline struct slice trim(struct slice line)
{
	while (line.length && isspace((unsigned char)line.text[line.length - 1]))
		line.length--;
	while (line.length && isspace((unsigned char)*line.text))
		line = from(line, 1);
	return line;
}

static inline struct slice take_word(struct slice *rest)
{
	const char *space = memchr(rest->text, ' ', rest->length);
	struct slice word = { rest->text, space ? (size_t)(space - rest->text) : rest->length };

	*rest = trim(from(*rest, word.length));
	return word;
}

/* A log_format of nginx's: text, and then variables that are each followed by text. */
struct log_template {
	const char *lead;
	struct log_variable {
		enum log_field field;
		const char *after;
		const char *header; /* its name, for LOG_HEADERS */
	} variables[MAX_VARIABLES];
	int count;
	int last_needed; /* what follows this variable may be missing from a line */
	bool has_tabs;
	bool lacks_query; /* the path is $uri alone */
};

struct json_key {
	enum log_field field;
	const char *path; /* keys, joined by dots */
};

/* Lines are read by the template, unless there are keys and the line is a JSON object. */
struct log_format {
	struct log_template template;
	struct json_key keys[MAX_JSON_KEYS];
	int key_count;
	const struct log_preset *preset;
	char text[2 * LOG_FORMAT_SIZE]; /* that the above point into */
};

struct log_preset {
	const char *name, *template, *keys;
	bool after_host;  /* the line may start with the site's name */
	bool hash_escape; /* a byte is #XX, not \xXX */
	bool balancer;	  /* the line may start with a protocol, and the target names the host */
	bool w3c;
};

#define LOG_PRESETS 10
extern const struct log_preset log_presets[LOG_PRESETS];

int log_format_compile(const char *text, struct log_format *format, struct error *err);

/* What has been found in a line. A text that is missing is NULL. */
struct log_record {
	struct access *access;
	struct slice texts[LOG_FIELDS];
	struct headers headers; /* with room for MAX_LOGGED_HEADERS */
};

/* Past the room that there is, the rest are not known. */
static inline void record_add_header(struct log_record *record, struct slice name,
				     struct slice value)
{
	struct headers *headers = &record->headers;

	if (headers->count < headers->room)
		headers->items[headers->count++] = (struct request_header){ name, value };
	else
		headers->is_partial = true;
}

/*
 * Reads a field that has a syntax of its own from the start of @value, and returns how many bytes
 * it took, or -1. @next is the byte that is known to follow the field, or 0.
 */
int log_value_read(enum log_field field, struct slice value, char next, struct access *access);

static inline bool is_whole(enum log_field field, struct slice word, struct access *access)
{
	return log_value_read(field, word, 0, access) == (int)word.length;
}

static inline bool is_address(struct slice word)
{
	return word.length && is_whole(LOG_ADDRESS, word, &(struct access){});
}

bool log_template_read(const struct log_template *template, struct slice line,
		       struct log_record *record);

/* The texts are copied to @room, which has LOG_MAX_LINE bytes. */
bool log_json_read(const struct json_key *keys, int count, struct slice line, char *room,
		   struct log_record *record);

/* What each column of a W3C log holds, by its latest header. */
struct w3c_columns {
	__u8 roles[MAX_W3C_COLUMNS];
	int count; /* 0 unless the header named all that is needed */
};

/* Takes the header too. Texts may be copied to @room, which has LOG_MAX_LINE bytes. */
enum log_line log_w3c_read(struct w3c_columns *columns, struct slice line, char *room,
			   struct log_record *record);

/* Runtimes cut a line at 16 KiB, and the next piece could start with a client's text. */
struct container_stream {
	size_t length; /* beyond its room, if the line is too long */
	char text[LOG_MAX_LINE];
};

/* Takes a line out of Docker's json-file or a CRI log. @streams are stdout and stderr. */
enum log_line log_unwrap(struct container_stream streams[2], char *room, struct slice *line);

/* Takes off the names that kubectl and Compose put before a line of @format. */
void log_skip_names(const struct log_format *format, struct slice *line);
bool log_is_stamped(struct slice line);
/* Takes off syslog's prefix, or the time that `--timestamps` adds. False if there is neither. */
bool log_skip_stamp(struct slice *line);

/* Makes the client the one that @forwarded names, for as long as the client is a proxy. */
void log_follow_proxies(struct slice forwarded, proxy_test *is_proxy, void *context,
			struct access *access);
