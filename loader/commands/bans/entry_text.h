/* Bans and live group members, for people and as JSON. */
#pragma once

#include <jansson.h>

#include "kernel/dynset/dynset.h"

struct scope {
	char text[1536]; /* room for every protocol and MAX_PORT_RANGES */
};

/* What a ban covers: "all ports", "ports 80,443", "udp port 53", "icmp". */
struct scope mark_scope(const struct mark *mark);

/* Rounded up to a second, or "forever". */
struct quantity mark_time_left(const struct mark *mark, __u64 now_ns);

/* "manual", or "limit NAME". */
struct quantity mark_origin(const struct mark *mark);

json_t *mark_json(const struct mark *mark, __u64 now_ns);
json_t *marks_json(const struct marks *marks, __u64 now_ns);

/* A table with a heading, of bans or of members. */
void marks_print(const struct marks *marks, __u64 now_ns);
