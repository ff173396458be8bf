/*
 * One line of an nginx or Apache access log:
 *
 *   [HOST:PORT] ADDRESS IDENT USER [TIME] "REQUEST" STATUS BYTES
 *       ["REFERER" "AGENT" [SECONDS "COOKIE"]]
 *
 * That is common, combined and vhost_combined, and combined with ` $request_time "$http_cookie"`.
 */
#pragma once

#include <stddef.h>

#include "base/address.h"

/* Part of a line, with its escapes as they were logged. It is not terminated. */
struct slice {
	const char *text;
	size_t length;
};

/* A field that the line lacks, or gives as "-", is empty. */
struct access {
	struct prefix client;
	__u32 time_s; /* since the epoch */
	__u16 status;
	int duration_ms; /* or -1 */
	struct slice method;
	struct slice path; /* with its query */
	struct slice agent;
	struct slice cookie;
	bool logs_cookies; /* it has that field, whole, be it empty or not */
};

/*
 * False unless the line is whole up to its status. It may have a byte order entry and a line
 * ending. The slices point into it.
 */
bool access_log_parse(const char *line, size_t length, struct access *access);

/*
 * The same, for lines that can get their client banned: only the first field is taken for it. A
 * client on a Unix socket has a prefix of length 0.
 */
bool access_log_parse_strict(const char *line, size_t length, struct access *access);
