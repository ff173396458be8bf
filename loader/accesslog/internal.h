/* What the readers of a log's formats share. */
#pragma once

#include "accesslog/access_log.h"

#define MAX_VARIABLES 96
#define MAX_JSON_KEYS 24

/* A log_format of nginx's: text, and then variables that are each followed by text. */
struct log_template {
	const char *lead;
	struct log_variable {
		enum log_field field;
		const char *after;
	} variables[MAX_VARIABLES];
	int count;
	int last_needed; /* what follows this variable may be missing from a line */
	bool has_tabs;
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
};

#define LOG_PRESETS 5
extern const struct log_preset log_presets[LOG_PRESETS];

int log_format_compile(const char *text, struct log_format *format, struct error *err);

/* What has been found in a line. A text that is missing is NULL. */
struct log_record {
	struct access *access;
	struct slice texts[LOG_FIELDS];
};

/*
 * Reads a field that has a syntax of its own from the start of @value, and returns how many bytes
 * it took, or -1. @next is the byte that is known to follow the field, or 0.
 */
int log_value_read(enum log_field field, struct slice value, char next, struct access *access);

bool log_template_read(const struct log_template *template, struct slice line,
		       struct log_record *record);

/* The texts are copied to @room, which has LOG_MAX_LINE bytes. */
bool log_json_read(const struct json_key *keys, int count, struct slice line, char *room,
		   struct log_record *record);
