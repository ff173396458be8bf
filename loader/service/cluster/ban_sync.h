/* The bans and timed group members that this node tells the others of, and hears of from them. */
#pragma once

#include "service/cluster/sync.h"

struct ban_sync;

int ban_sync_open(struct daemon *daemon, struct ban_sync **result, struct error *err);
void ban_sync_close(struct ban_sync *ban_sync);

/* Redis has none of this node's entries, or may not have. */
void ban_sync_restate(struct ban_sync *ban_sync);

/* Moves a batch into @request. Returns whether more are left. */
bool ban_sync_ask(struct ban_sync *ban_sync, struct sync_request *request);

/* Checks each of the answer's entries, and applies those that may spread. */
int ban_sync_settle(struct ban_sync *ban_sync, const struct sync_reply *reply, struct error *err);
