/* One watch on the bans and group members, shared by the services that want to hear of changes. */
#pragma once

#include "kernel/dynset/dynset.h"
#include "service/daemon.h"

/*
 * @listener hears of every change from now on, its own service's too: within @poll_ms, or later in
 * a storm. @context names it to dynset_feed_leave(). A service may join once.
 */
int dynset_feed_join(struct daemon *daemon, unsigned int poll_ms, dynset_listener *listener,
		     void *context, struct error *err);
void dynset_feed_leave(struct daemon *daemon, void *context);

/* These two are for a service that has joined. */
void dynset_feed_catch_up(struct daemon *daemon);
const struct dynset_changes *dynset_feed_changes(const struct daemon *daemon);
