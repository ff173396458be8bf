#include "service/conn_resync.h"

#include "kernel/tcp/conn_resync.h"

#define RESYNC_MS 60000

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy_features(policy) & FEATURE_OPEN;
}

static void resync(evutil_socket_t fd, short what, void *context)
{
	struct daemon *daemon = context;
	struct error err;

	if (daemon_lock(daemon, &err) ||
	    (daemon_is_current(daemon) && conn_resync_all(daemon->inst.gen, &err)))
		daemon->say("%s", err.text);
	daemon_unlock(daemon);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	*state = loop_every(daemon->loop, RESYNC_MS, resync, daemon);
	return 0;
}

static void stop(void *state)
{
	event_free(state);
}

const struct service conn_resync_service = {
	.name = "open connections", .wanted = wanted, .start = start, .stop = stop
};
