/* Address lists as their publishers ship them, and a policy's groups flattened for the kernel. */
#pragma once

#include "maps/static_lists.h"
#include "policy/lists/ranges.h"
#include "policy/policy.h"

#define MAX_LIST_ENTRIES 4000000

struct list_sink {
	/* Returns 0 to go on; anything else stops the reading, and must have set @err. */
	int (*add)(void *context, const struct range *range, struct error *err);
	void (*note)(void *context, const char *line); /* for the operator */
	void *context;
};

/*
 * Reads one file, or stdin for "-". @field, unless NULL, is the column or JSON key that holds the
 * entries. A file that yields no address is an error.
 */
int list_read(const char *path, const char *field, const struct list_sink *sink, struct error *err);

/* Reads the networks of a group's countries and ASNs. Finding none at all is an error. */
int mmdb_read(const struct group *group, const struct list_sink *sink, struct error *err);

#define MAX_AGENT_NAMES_BYTES (2 << 20)

/* Gives each `user-agent` key the names that its files hold now. */
int agent_files_read(struct policy *policy, struct error *err);

/* The ranges that `deny` skips in a file, in order of address. False once @index is past them. */
bool list_local_range(size_t index, struct range *range);

/* Moves what lies in private, shared and link-local ranges to @taken. */
void ranges_take_locals(struct ranges *ranges, struct ranges *taken);

struct lists {
	struct range4 *ipv4; /* neighbours differ in their groups */
	struct range6 *ipv6;
	size_t ipv4_count, ipv6_count; /* at least 1 */
	size_t entries[MAX_GROUPS];    /* as read, before merging */
	/* Lines for the operator: what `deny` skipped, and what looks unintended. */
	char **notes;
	size_t note_count;
};

/* Reads the files of every group. Free @lists whatever it returns. */
int lists_load(const struct policy *policy, struct lists *lists, struct error *err);
void lists_free(struct lists *lists);

/* Adds what any of @groups holds to @ranges, and merges them. */
void lists_ranges_of(const struct lists *lists, __u64 groups, struct ranges *ranges);

/* Whether it overlaps a private, shared, link-local or loopback range. */
bool prefix_is_local(const struct prefix *prefix);
