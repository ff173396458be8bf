#include "service/conn_resync.h"

#include "kernel/load/plan.h"
#include "kernel/tcp/conn_resync.h"

#define AUDIT_MS 60000

static bool wanted(const struct host *host, const struct policy *policy)
{
	return policy_features(policy) & FEATURE_OPEN;
}

static void audit(evutil_socket_t fd, short what, void *context)
{
	struct host *host = context;
	struct error err;

	if (host_lock(host, &err) ||
	    (host_is_current(host) && audit_connections(host->inst.gen, &err)))
		host->say("%s", err.text);
	host_unlock(host);
}

static int start(struct host *host, void **state, struct error *err)
{
	*state = loop_every(host->loop, AUDIT_MS, audit, host);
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

const struct service auditor_service = {
	.name = "audit", .wanted = wanted, .start = start, .follow = follow, .stop = stop
};
