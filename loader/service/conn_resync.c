/* Now and then, makes the counts of open connections agree with the kernel's sockets. */
#include <stdio.h>

#include "base/util.h"
#include "kernel/tcp/conn_resync.h"
#include "kernel/tcp/flows.h"
#include "service/job.h"
#include "service/services.h"

#define POLL_MS 500
#define RESYNC_NS (60 * NS_PER_S)

struct resync {
	struct daemon *daemon;
	struct job *job;
	__u64 due_ns;
	bool hook_was_lost;
};

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy_features(policy) & (FEATURE_OPEN | FEATURE_FLOWS);
}

static int work(void *context)
{
	const struct resync *resync = context;
	struct generation *gen = NULL;
	struct error err;
	int ret = generation_open_id(resync->daemon->inst.gen->id, &gen, &err)
			  ?: conn_resync_all(gen, &err);

	if (gen && resync->hook_was_lost)
		flows_adopt(gen);
	generation_close(gen);
	return job_status(ret, &err);
}

static void on_done(void *context, int status, const char *output)
{
	struct resync *resync = context;

	resync->due_ns = time_ns(CLOCK_MONOTONIC) + RESYNC_NS;
}

static void tick(void *context)
{
	struct resync *resync = context;
	struct daemon *daemon = resync->daemon;

	if (resync->job || (!daemon->inst.recount && time_ns(CLOCK_MONOTONIC) < resync->due_ns) ||
	    !instance_is_current(&daemon->inst))
		return;
	resync->hook_was_lost = daemon->inst.recount;
	daemon->inst.recount = false;
	job_start(&resync->job, daemon->loop, work, on_done, resync);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct resync *resync = *state;

	resync->due_ns = time_ns(CLOCK_MONOTONIC) + RESYNC_NS;
	return 0;
}

static void stop(void *state)
{
	struct resync *resync = state;

	job_cancel(&resync->job);
}

const struct service conn_resync_service = {
	.name = "open connections",
	.wanted = wanted,
	.size = sizeof(struct resync),
	.start = start,
	.tick = tick,
	.tick_ms = POLL_MS,
	.stop = stop,
};
