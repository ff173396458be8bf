/* Bans and members as JSON, wherever they are written, and the timestamps in them. */
#pragma once

#include <jansson.h>

#include "kernel/dynset/dynset.h"

/* One instant on two clocks. */
struct moment {
	__u64 wall_ns;
	__u64 kernel_ns; /* generation_now_ns() */
};

struct moment moment_now(const struct generation *gen);

/* RFC 3339, in UTC, with milliseconds. The parser takes only what the formatter writes. */
struct quantity timestamp_format(__u64 wall_ns);
bool timestamp_parse(const char *text, __u64 *wall_ns);

/* When an entry that is not permanent ends. */
struct quantity record_expiry(const struct dynset_entry *entry, struct moment now);

/* Its name, or else its number, as a string. */
json_t *record_protocol(__u8 protocol);

/* The fields that entries of one kind share: "limit", then "group" or "protocols" and "ports". */
json_t *record_of_kind(const struct dynset_entry *entry);

/* "address" and "until", then those of its kind. */
json_t *entry_to_json(const struct dynset_entry *entry, struct moment now);

/* The reverse. An entry that is over gets an expiry of 0. */
int entry_from_json(json_t *record, struct moment now, struct dynset_entry *entry,
		    struct error *err);
