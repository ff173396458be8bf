/* Bans and live group members, for people and as JSON. */
#pragma once

#include <jansson.h>

#include "kernel/dynset/dynset.h"

struct scope {
	char text[1536]; /* room for every protocol and MAX_PORT_RANGES */
};

/* What a ban covers: "all ports", "ports 80,443", "udp port 53", "icmp". */
struct scope entry_scope(const struct dynset_entry *entry);

/* Rounded up to a second, or "forever". */
struct quantity entry_time_left(const struct dynset_entry *entry, __u64 now_ns);

/* "manual", or "limit NAME". */
struct quantity entry_origin(const struct dynset_entry *entry);

json_t *listing_json(const struct dynset_entry *entry, __u64 now_ns);
json_t *listings_json(const struct dynset_entries *entries, __u64 now_ns);

/* A table with a heading, of bans or of members. */
void entries_print(const struct dynset_entries *entries, __u64 now_ns);
