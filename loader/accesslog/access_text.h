/* What the fields of a logged request meant to the server. Each takes time linear in the field. */
#pragma once

#include "accesslog/access_log.h"

/* These two write to @out, which needs room for the field and one byte more. */

/*
 * The path by which nginx chooses a location: without scheme, host and query, with %XX decoded,
 * and with repeated slashes and dot segments resolved. Empty if the request has none.
 */
struct slice access_path(const struct access *access, char *out);

/* In lower case, with the log's escapes undone. */
struct slice access_agent(const struct access *access, char *out);

/* The same as access_path(), in place, for a target as it was sent. */
struct slice target_path(char *target);

/* The value of the first cookie of that name that has one, or nothing. */
struct slice cookie_find(struct slice cookies, const char *name);
