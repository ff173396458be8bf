/* Learns what traffic is usual, and limits floods for as long as they last. */
#include <errno.h>
#include <sys/mman.h>

#include "base/util.h"
#include "flood/attacks.h"
#include "flood/traffic.h"
#include "kernel/flood/samples.h"
#include "kernel/flood/slots.h"
#include "service/job.h"
#include "service/services.h"

#define STEP_MS 500
/* A limit outlives its flood, or the service, by this much. */
#define LEASE_NS (20 * NS_PER_S)
#define BASELINE_NS (600 * NS_PER_S)
#define SAVE_STEPS 4
/* Of a surge one step in so many is learned, so that a flood gains little by growing in stages. */
#define SURGE_STEPS 32
#define LEAST_LIMITED_PER_S 1000

/* The job that searches writes its finding here, so this is shared with it. */
struct adaptive {
	struct daemon *daemon;
	struct job *job;
	__u64 cursor, read_ns;
	__u32 steps;
	__u32 busy; /* the slots that have a flood, or that an operator has filled */
	bool flooded;
	struct slot_limit due[SLOT_COUNT]; /* for renewal; the others have no until_ns */
	struct error trouble;
	struct finding finding;
	/* A flood's first packets may hide in a step, so each is learned only after the next. */
	struct traffic latest, previous, baseline;
};

/* Whether there are over @times as many strays as usual, and enough more to be a flood. */
static bool is_above(const struct adaptive *it, double times)
{
	return traffic_rate(&it->latest, &it->latest.strays, NULL) >
	       times * traffic_rate(&it->baseline, &it->baseline.strays, NULL) + LEAST_FLOOD_PER_S;
}

static void learn(struct adaptive *it)
{
	bool surges = it->baseline.duration_ns > 2 * NS_PER_S && is_above(it, 3);

	it->steps++;
	if (!it->flooded)
		traffic_learn(&it->baseline, &it->previous, BASELINE_NS);
	traffic_clear(&it->previous);
	if (!it->flooded && (!surges || it->steps % SURGE_STEPS == 0))
		traffic_learn(&it->previous, &it->latest, BASELINE_NS);
	if (it->steps % SAVE_STEPS == 0)
		baseline_write(it->daemon->inst.gen, &it->baseline);
}

/* Takes the flood's packets out. Returns the slot that is due and has nearly all of them, or -1. */
static int set_aside(struct adaptive *it, const struct attack *attack)
{
	struct traffic *latest = &it->latest;
	double before[SLOT_COUNT], per_s;

	for (int i = 0; i < SLOT_COUNT; i++)
		before[i] = traffic_rate(latest, &latest->strays, &it->due[i].signature);
	per_s = traffic_remove(latest, &attack->limit.signature);
	for (int i = 0; i < SLOT_COUNT; i++)
		if (it->due[i].until_ns &&
		    before[i] - traffic_rate(latest, &latest->strays, &it->due[i].signature) >
			    0.9 * per_s)
			return i;
	return -1;
}

static void respond(struct adaptive *it, struct attack *attack)
{
	const struct generation *gen = it->daemon->inst.gen;
	struct slot_limit *limit = &attack->limit;
	int ret = set_aside(it, attack);
	struct error err;

	if (limit->flood_per_s < LEAST_LIMITED_PER_S)
		return;
	it->flooded = true;
	limit->observes = gen->policy->adaptive.observe;
	if (!limit->observes && attack->is_blunt) {
		ret = error_set(&err, -EPERM,
				"it may be honest; 'xdplimit why %s --apply' limits it anyway, and "
				"\"allow\" takes honest senders",
				it->daemon->ifname);
	} else if (ret >= 0 && it->due[ret].observes == limit->observes) {
		slot_limit_renew(gen, ret, &it->due[ret], LEASE_NS);
		it->busy |= 1U << ret;
		return;
	} else {
		ret = daemon_lock(it->daemon, &err)
			      ?: slot_limit_apply(gen, limit, LEASE_NS, &it->busy, &err);
		daemon_unlock(it->daemon);
	}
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

	attacks_find(&it->latest, &it->baseline, &it->daemon->inst.iface, &it->finding);
	return 0;
}

static void on_finding(void *context, int status, const char *output)
{
	struct adaptive *it = context;

	it->trouble.text[0] = '\0';
	it->flooded |= status;
	for (int i = 0; !status && i < it->finding.count; i++)
		respond(it, &it->finding.attacks[i]);
	learn(it);
}

/* Sets aside the packets that the slots have in hand. To be renewed, a flood must be found again.
 */
static void review_slots(struct adaptive *it)
{
	const struct generation *gen = it->daemon->inst.gen;

	it->busy = it->flooded = 0;
	for (int i = 0; i < SLOT_COUNT; i++) {
		struct slot_limit *limit = &it->due[i];
		bool live = slot_limit_read(gen, i, limit), is_hit;

		if (live && !limit->manual && limit->until_ns < it->read_ns + LEASE_NS / 2)
			continue;
		limit->until_ns = 0;
		if (!live || (limit->observes && !gen->policy->adaptive.observe))
			continue;
		is_hit = traffic_remove(&it->latest, &limit->signature) > LEAST_FLOOD_PER_S;
		it->flooded |= is_hit;
		it->busy |= (is_hit || limit->manual) << i;
	}
}

static void tick(void *state)
{
	struct adaptive *it = state;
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
	if (is_above(it, 1.2)) {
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
	munmap(it, sizeof(*it));
}

const struct service adaptive_service = {
	.name = "adaptive",
	.section = "adaptive",
	.without = "looks for floods, so none is limited",
	.start = start,
	.tick = tick,
	.tick_ms = STEP_MS,
	.diagnose = diagnose,
	.stop = stop,
};
