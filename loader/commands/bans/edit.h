/* What `ban` and `group add` share, and `unban` and `group remove`. */
#pragma once

#include "commands/common/command.h"

/*
 * Both take addresses from operand @first on, and return the exit status. @group is NULL for a
 * ban.
 */
int entries_add(const struct args *args, const char *ifname, const char *group, int first);
int entries_remove(const struct args *args, const char *ifname, const char *group, int first);
