/* What `attacks` shares with its own parts, and with `why`. */
#pragma once

#include "commands/common/command.h"
#include "service/attacks/record.h"

/* In UTC, to the second. */
struct quantity attack_time(__u64 wall_ns);
/* How long it lasted, or has so far. */
struct quantity attack_duration(const struct attack_record *record);

/* One attack in full. */
void attack_print(const struct attack_record *record, const char *ifname);
int attack_write_page(const struct attack_record *record, const char *ifname, const char *path,
		      struct error *err);

/* A comment that points to the interface's last attack, if one is recorded. */
void attacks_print_last(const struct args *args, const char *ifname);
