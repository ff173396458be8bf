/* Bans and live group members: editing them, and showing them to people and as JSON. */
#pragma once

#include "commands/common/command.h"
#include "kernel/dynset/dynset.h"
#include "policy/lists/ranges.h"

/* The addresses that a command is given, and its terms for them. */
struct targets {
	struct ranges typed; /* a single NAT64 address is here as the IPv4 one that it holds */
	struct ranges nat64; /* and here as it was typed */
	struct ranges read;  /* with --from */
	const char *group;   /* NULL for bans */
	struct ports ports;
	__u64 for_ms;
};

typedef int targets_editor(const struct args *args, struct instance *inst, struct targets *targets,
			   struct error *err);

/* Gives @edit the operands from @first on, and --from. Returns the exit status. */
int targets_edit(const struct args *args, const char *ifname, const char *group, int first,
		 targets_editor *edit);

/* What `ban` and `group add` share, and `unban` and `group remove`. */
targets_editor entries_add, entries_remove;

/* For dynset_list(). */
bool entry_is_ban(const struct dynset_entry *entry, const void *unused);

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
