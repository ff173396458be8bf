/* Keeping this node's replica of the shared bans and timed members in step with Redis. */
#pragma once

#include "service/cluster/sync.h"

struct ban_sync;

int ban_sync_open(struct daemon *daemon, struct ban_sync **result, struct error *err);
void ban_sync_close(struct ban_sync *sync);

/* The policy or its lists may have changed, and may suit entries that were turned down. */
void ban_sync_reconsider(struct ban_sync *sync);

/* Reconciles, if there is cause and it has rested. Returns whether to ask Redis again at once. */
bool ban_sync_tend(struct ban_sync *sync);

/* Fills in its part of @request, be that new or a retry. */
void ban_sync_ask(struct ban_sync *sync, struct sync_request *request);
void ban_sync_settle(struct ban_sync *sync, const struct sync_request *request,
		     const struct sync_reply *reply);

void ban_sync_diagnose(const struct ban_sync *sync, struct faults *faults);
