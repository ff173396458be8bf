/* Which paths the sources that were caught asked for most, in fixed memory. */
#pragma once

#include "accesslog/access_log.h"
#include "service/logwatch/messages.h"

/* Free it. */
struct paths *paths_new(void);

void paths_count(struct paths *paths, struct slice path);

/*
 * Most of a source's requests come before it is caught, so the latest of all sources are kept, each
 * linked to the one before it. Returns @trail with @path added; the empty trail is 0.
 */
__u64 paths_remember(struct paths *paths, __u64 trail, struct slice path);
void paths_count_trail(struct paths *paths, __u64 trail);

/* Most first, with counts that are never too high. Starts the count again. Returns how many. */
int paths_take_top(struct paths *paths, struct hits top[REPORTED_PATHS]);
