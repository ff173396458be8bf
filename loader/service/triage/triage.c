/* The daemon's half: it decides which of the limits that are found the gate applies. */
#include "service/triage/triage.h"

#include "base/util.h"
#include "flood/requests/finding.h"
#include "kernel/flood/request_report.h"
#include "service/events/events.h"
#include "service/services.h"
#include "service/triage/sampler.h"
#include "service/triage/worker.h"
#include "service/worker.h"

/* A flood is still the same one after so many findings without it, as between its pulses. */
#define QUIET_FINDINGS 30

struct triage {
	struct daemon *daemon;
	struct worker *worker;
	struct request_finding finding;
	__u64 version; /* of its limits */
	bool is_named; /* an event has said that a flood began, and none that it ended */
	int quiet_findings;
};

_Static_assert(sizeof(struct request_finding) <= REQUEST_REPORT_BYTES, "`why` must get it whole");

static void announce(struct triage *triage)
{
	const struct request_flood *flood = triage->finding.floods;

	triage->quiet_findings = triage->finding.count ? 0 : triage->quiet_findings + 1;
	if (triage->quiet_findings > QUIET_FINDINGS)
		triage->is_named = false;
	if (triage->is_named || !triage->finding.count)
		return;
	triage->is_named = true;
	say("a flood, at %.0f a second, of %s; 'xdplimit why %s' prints its limit", flood->per_s,
	    flood->description, triage->daemon->ifname);
	events_emit(triage->daemon,
		    json_pack("{ss ss sf sf sb}", "event", "request_flood", "description",
			      flood->description, "requests_per_second", flood->per_s, "rest_share",
			      flood->usual_share, "applied", flood->is_applied));
}

static void on_message(void *state, const void *bytes, size_t size)
{
	struct triage *triage = state;
	const struct generation *gen = triage->daemon->inst.gen;
	const struct policy *policy = gen->policy;
	struct request_finding *finding = &triage->finding;
	bool applies = policy->adaptive.on && !policy->adaptive.observe && !policy->observe &&
		       policy->gate.listener.listen[0];
	bool had_floods = finding->count;

	if (size != sizeof(*finding))
		return;
	memcpy(finding, bytes, size);
	request_finding_sanitise(finding);
	for (__u32 i = 0; i < finding->count; i++)
		finding->floods[i].is_applied = applies && finding->floods[i].is_safe;
	if (had_floods || finding->count)
		triage->version = time_ns(CLOCK_MONOTONIC);
	request_report_publish(gen, finding, sizeof(*finding));
	announce(triage);
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy->gate.listener.listen[0] || policy->watch.log[0];
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct triage *triage = *state;

	triage->worker = worker_start(daemon, &triage_service, triage, NULL, 0);
	return 0;
}

static void stop(void *state)
{
	worker_stop(((struct triage *)state)->worker);
}

void triage_hear(struct daemon *daemon, const void *bytes, size_t size)
{
	const struct triage *triage = daemon_state(daemon, &triage_service);

	if (triage && size == sizeof(struct request_batch))
		worker_send(triage->worker, bytes, size, -1);
}

void triage_tell(const struct daemon *daemon, struct worker *worker, __u64 *version)
{
	const struct triage *triage = daemon_state(daemon, &triage_service);

	if (triage && *version != triage->version &&
	    !worker_send(worker, &triage->finding, sizeof(triage->finding), -1))
		*version = triage->version;
}

const char *request_floods_description(const struct daemon *daemon)
{
	const struct triage *triage = daemon_state(daemon, &triage_service);

	return triage && triage->finding.count ? triage->finding.floods->description : NULL;
}

/* It has no section, so what it has learned outlasts every reload. */
const struct service triage_service = {
	.name = "triage",
	.wanted = wanted,
	.size = sizeof(struct triage),
	.start = start,
	.stop = stop,
	.work = triage_work,
	.on_message = on_message,
};
