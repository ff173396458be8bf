/* The lines of a web server's access log, in the format that the operator names. */
#pragma once

#include "accesslog/access_text.h"
#include "base/address.h"

#define LOG_FORMAT_SIZE 2048
/* Four fields of 8 KiB, nginx's default bound, with each byte escaped as four, fit twice over. */
#define LOG_MAX_LINE (256 << 10)

enum log_field {
	LOG_OTHER,
	/* These have a syntax of their own, */
	LOG_ADDRESS,
	LOG_TIME,
	LOG_STATUS,
	LOG_SECONDS,
	LOG_MILLISECONDS,
	LOG_NANOSECONDS,
	/* and these are any text. */
	LOG_REQUEST,
	LOG_PATH,
	LOG_QUERY,
	LOG_METHOD,
	LOG_HOST,
	LOG_AGENT,
	LOG_COOKIE,
	LOG_FORWARDED,
	LOG_HEADERS, /* any others, each by its name */
	LOG_FIELDS
};

/* As a mapping of JSON fields has them. */
extern const char *const log_field_names[LOG_FIELDS];

struct access {
	struct prefix client; /* of length 0 for one on a Unix socket */
	__u64 time_ns;	      /* since the epoch */
	__u16 status;	      /* or 0 */
	int duration_ms;      /* or -1 */
	struct request_text text;
	__u32 logged; /* a bit for each field that is there, be it empty or not */
	bool relays;  /* the client names another, as a proxy does, but is not believed */
};

struct log_parser;

enum log_line {
	LINE_READ,
	LINE_SKIPPED, /* it is blank or a header, or the next one continues it */
	LINE_UNREADABLE,
};

/* @format is a preset, nginx's log_format, or {FIELD: KEY, ...}; "" is combined. Free *@parser. */
int log_parser_new(const char *format, struct log_parser **parser, struct error *err);

typedef bool proxy_test(void *context, const struct prefix *peer);

/* A request from a peer that passes @is_proxy is then that of the client in X-Forwarded-For. */
void log_parser_believe(struct log_parser *parser, proxy_test *is_proxy, void *context);

/* What stands in the lines that the parser must have seen to read later ones; or NULL. */
const char *log_header_mark(const struct log_parser *parser);

/* Takes lines in their order, with or without their ending. @access is good until the next. */
enum log_line log_parse(struct log_parser *parser, const char *text, size_t length,
			struct access *access);

/* What would read a line, as a number that a worker can pass on. The lower, the surer. */
__u32 log_diagnose(const char *text, size_t length);
/* The same for the line that log_parse() has just refused, which may have come in pieces. */
__u32 log_diagnose_latest(const struct log_parser *parser);
struct error log_advice(__u32 diagnosis);
