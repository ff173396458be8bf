#include "service/conn_resync.h"

#include "kernel/load/plan.h"
#include "kernel/tcp/conn_resync.h"

#define AUDIT_MS 60000

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy_features(policy) & FEATURE_OPEN;
}

static void audit(evutil_socket_t fd, short what, void *context)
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
	*state = loop_every(daemon->loop, AUDIT_MS, audit, daemon);
	return 0;
}

static bool follow(void *state, const struct generation *old)
{
	return true;
}

static void stop(void *state)
{
	event_free(state);
}

const struct service conn_resync_service = {
	.name = "audit", .wanted = wanted, .start = start, .follow = follow, .stop = stop
};
