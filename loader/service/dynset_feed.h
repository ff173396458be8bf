/* One watch on the bans and group members, shared by the services that want to hear of changes. */
#pragma once

#include "kernel/dynset/changes.h"
#include "service/daemon.h"

/*
 * @listener hears of every change from now on, its own service's too: within @poll_ms, or later in
 * a storm. @context names it to mark_feed_leave(). A service may join once.
 */
int mark_feed_join(struct host *host, unsigned int poll_ms, mark_listener *listener, void *context,
		   struct error *err);
void mark_feed_leave(struct host *host, void *context);

/* These two are for a service that has joined. */
void mark_feed_catch_up(struct host *host);
const struct marks_watch *mark_feed_watch(const struct host *host);
