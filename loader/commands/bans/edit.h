/* What `ban` and `group add` share, and `unban` and `group remove`. */
#pragma once

#include "commands/bans/targets.h"

targets_editor entries_add, entries_remove;
