/* Learns what traffic is usual, and limits floods for as long as they last. */
#include <errno.h>
#include <netinet/in.h>
#include <sys/mman.h>

#include "base/util.h"
#include "flood/attacks.h"
#include "flood/traffic.h"
#include "kernel/flood/samples.h"
#include "kernel/flood/slots.h"
#include "kernel/tcp/sock_diag.h"
#include "service/job.h"
#include "service/services.h"

#define STEP_MS 500
/* A limit outlives its flood, or the service, by this much. */
#define LEASE_NS (20 * NS_PER_S)
#define BASELINE_NS (600 * NS_PER_S)
#define SAVE_STEPS 4
#define LEAST_LIMITED_PER_S 1000

/* The job that searches writes its finding here, so this is shared with it. */
struct adaptive {
	struct daemon *daemon;
	struct event *timer;
	struct job *job;
	__u64 cursor, read_ns;
	__u32 steps;
	__u32 busy; /* the slots that have a flood, or that an operator has filled */
	bool flooded;
	struct error trouble;
	struct finding finding;
	/* A flood's first packets may hide in a step, so each is learned only after the next. */
	struct traffic latest, previous, baseline;
};

static void learn(struct adaptive *it)
{
	if (it->flooded) {
		traffic_clear(&it->previous);
		return;
	}
	traffic_learn(&it->baseline, &it->previous, BASELINE_NS);
	traffic_clear(&it->previous);
	traffic_learn(&it->previous, &it->latest, BASELINE_NS);
	if (++it->steps % SAVE_STEPS == 0)
		baseline_write(it->daemon->inst.gen, &it->baseline);
}

/* With no baseline, a port is known to have no clients only if nothing here could serve it. */
static bool may_have_clients(const struct adaptive *it, const struct attack *attack)
{
	const struct clause *clause = &attack->limit.signature.clauses[PKT_PORT];
	struct ports ports = { .count = (int)clause->count };

	for (int i = 0; i < ports.count; i++)
		ports.ranges[i] =
			(struct port_range){ clause->spans[i].first, clause->spans[i].last };
	return it->finding.has_baseline || iface_forwards(&it->daemon->inst.iface) ||
	       sockets_serve(IPPROTO_UDP, &ports);
}

static void respond(struct adaptive *it, struct attack *attack)
{
	const struct generation *gen = it->daemon->inst.gen;
	struct slot_limit *limit = &attack->limit;
	struct error err;
	int ret;

	limit->observes = gen->policy->adaptive.observe;
	if (!limit->observes && attack->is_blunt && may_have_clients(it, attack))
		ret = error_set(&err, -EPERM,
				"a limit might refuse real clients too; 'xdplimit why %s --apply' "
				"sets one anyway, and \"allow\" takes honest senders",
				it->daemon->ifname);
	else
		ret = daemon_lock(it->daemon, &err)
			      ?: slot_limit_apply(gen, limit, LEASE_NS, &it->busy, &err);
	daemon_unlock(it->daemon);
	if (ret >= 0)
		say("adaptive: %s %llu/s of %s", limit->observes ? "would limit" : "limiting",
		    limit->flood_per_s, limit->text);
	else if (ret != -EAGAIN)
		error_write(&it->trouble, NULL, "a flood is not being limited (%s): %s", err.text,
			    limit->text);
}

static int search(void *context)
{
	struct adaptive *it = context;

	attacks_find(&it->latest, &it->baseline, true, &it->finding);
	return 0;
}

static void on_finding(void *context, int status, const char *output)
{
	struct adaptive *it = context;

	it->trouble.text[0] = '\0';
	it->flooded |= status;
	for (int i = 0; !status && i < it->finding.count; i++) {
		struct attack *attack = &it->finding.attacks[i];

		traffic_remove(&it->latest, &attack->limit.signature);
		if (attack->limit.flood_per_s < LEAST_LIMITED_PER_S)
			continue;
		it->flooded = true;
		respond(it, attack);
	}
	learn(it);
}

/* Sets aside the packets that the slots have in hand, and renews those whose flood goes on. */
static void review_slots(struct adaptive *it)
{
	const struct generation *gen = it->daemon->inst.gen;
	struct slot_limit limit;

	it->busy = it->flooded = 0;
	for (int i = 0; i < SLOT_COUNT; i++) {
		bool goes_on;

		if (!slot_limit_read(gen, i, &limit) ||
		    (limit.observes && !gen->policy->adaptive.observe))
			continue;
		goes_on = traffic_remove(&it->latest, &limit.signature) >
			  (double)MAX(limit.flood_per_s / 10, LEAST_LIMITED_PER_S / 2);
		if (goes_on && !limit.manual && limit.observes == gen->policy->adaptive.observe)
			slot_limit_renew(gen, i, &limit, LEASE_NS);
		it->flooded |= goes_on;
		it->busy |= (goes_on || limit.manual) << i;
	}
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct adaptive *it = context;
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	struct pkt_sample sample;

	if (it->job)
		return;
	traffic_clear(&it->latest);
	for (int n = 0; n < SAMPLE_RING && samples_next(it->daemon->inst.gen, &it->cursor, &sample);
	     n++)
		traffic_add(&it->latest, NULL, &sample);
	it->latest.duration_ns = now_ns - it->read_ns;
	it->read_ns = now_ns;
	review_slots(it);
	if (traffic_rate(&it->latest, &it->latest.strays, NULL) >
	    1.2 * traffic_rate(&it->baseline, &it->baseline.strays, NULL) + LEAST_FLOOD_PER_S) {
		job_start(&it->job, it->daemon->loop, search, on_finding, it);
		return;
	}
	it->finding.count = 0;
	on_finding(it, 0, "");
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct adaptive *it =
		mmap(NULL, sizeof(*it), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (it == MAP_FAILED)
		out_of_memory();
	it->daemon = daemon;
	it->cursor = samples_end(daemon->inst.gen);
	it->read_ns = time_ns(CLOCK_MONOTONIC);
	baseline_read(daemon->inst.gen, &it->baseline);
	it->timer = loop_every(daemon->loop, STEP_MS, on_timer, it);
	*state = it;
	return 0;
}

static void diagnose(void *state, struct faults *faults)
{
	const struct adaptive *it = state;

	if (it->trouble.text[0])
		faults_add(faults, "adaptive", "%s", it->trouble.text);
}

static void stop(void *state)
{
	struct adaptive *it = state;

	job_cancel(&it->job);
	event_free(it->timer);
	munmap(it, sizeof(*it));
}

const struct service adaptive_service = {
	.name = "adaptive",
	.section = "adaptive",
	.without = "looks for floods, so none is limited",
	.start = start,
	.diagnose = diagnose,
	.stop = stop,
};
