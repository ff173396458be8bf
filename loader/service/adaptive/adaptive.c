/* Learns what traffic is usual, limits the floods that there is evidence against, and reports the
 * rest. */
#include <errno.h>
#include <math.h>
#include <sys/mman.h>

#include "base/util.h"
#include "flood/traffic.h"
#include "kernel/flood/live_limits.h"
#include "kernel/flood/samples.h"
#include "service/adaptive/apply.h"
#include "service/adaptive/leases.h"
#include "service/adaptive/relief.h"
#include "service/job.h"
#include "service/services.h"

/* A tick only looks whether a flood has begun. If one has, the step is taken at once. */
#define TICK_MS 100
#define STEP_NS (450 * NS_PER_MS)
#define SAVE_STEPS 4
/* What has no evidence is only reported, and is slow to search, so that is done less often. */
#define REPORT_STEPS 4
#define REPORT_NS (5 * NS_PER_S)
#define BASELINE_NS (600 * NS_PER_S)
#define LEAST_BASELINE_NS (2 * NS_PER_S)
/* Times the usual: what is searched, and what is a surge. */
#define SEARCH_RATIO 1.2
#define SURGE_RATIO 2
/* What chance may add to the rate of one step. */
#define CHANCE_PER_S 40
/* A surge is learned only after so long, so that a flood gains nothing by ramping up. */
#define SURGE_NS (120 * NS_PER_S)
/* A crowd's first Initials are like a flood's, until its handshakes have had time to go on. */
#define INITIALS_WAIT_NS NS_PER_S
/* What a flood's limit has missed gets one too, from this rate and this part of the flood. */
#define LEAST_MISSED_PER_S 40
#define LEAST_MISSED_PART 0.02

/* The job that searches writes its finding here, so this is shared with it. */
struct adaptive {
	struct daemon *daemon;
	struct job *job;
	__u64 cursor, read_ns;
	__u64 calm_ns;	   /* when there was last no surge */
	__u64 initials_ns; /* since when every step has found a flood of those, or 0 */
	__u32 steps;
	bool flooded;
	bool is_early;	   /* this step is of one tick */
	bool hurried_idly; /* the last such step found nothing, and the traffic is still the same */
	struct leases leases;
	struct reliefs reliefs;
	struct error trouble;
	struct search_scope scope;
	struct finding finding;
	struct traffic recent, latest; /* of the tick, and of the step */
	struct traffic rest;	       /* of one of those, which no live limit has in hand */
	/* A flood's first packets may hide in a step, so each is learned only after the next. */
	struct traffic previous, baseline;
};

/* Of the strays that may be honest. */
static double stray_rate(const struct traffic *traffic)
{
	double per_s = 0;

	for (enum evidence evidence = EVIDENCE_NONE; evidence < EVIDENCE_HARM; evidence++)
		if (!evidence_suffices(evidence))
			per_s += traffic_evidence_rate(traffic, evidence);
	return per_s;
}

/* Whether the rest has over @times as many of those as usual, and @margin_per_s more. */
static bool is_above(const struct adaptive *it, double times, double margin_per_s)
{
	return stray_rate(&it->rest) > times * stray_rate(&it->baseline) + margin_per_s;
}

/* The greatest rate, in the rest, of one kind of evidence that could be a flood. */
static double suspect_rate(const struct adaptive *it)
{
	double most = 0;

	for (enum evidence evidence = EVIDENCE_CLOSED; evidence < EVIDENCE_HARM; evidence++) {
		double per_s = traffic_evidence_rate(&it->rest, evidence);

		if (!evidence_suffices(evidence))
			per_s -= SEARCH_RATIO * traffic_evidence_rate(&it->baseline, evidence);
		most = fmax(most, per_s);
	}
	return most;
}

static void learn(struct adaptive *it)
{
	struct live_limit surge;
	bool waits, can_tell = it->baseline.duration_ns > LEAST_BASELINE_NS ||
			       surge_read(it->daemon->inst.gen, &surge);

	if (!can_tell || !is_above(it, SURGE_RATIO, CHANCE_PER_S))
		it->calm_ns = it->read_ns;
	waits = it->flooded || (it->calm_ns != it->read_ns && it->read_ns < it->calm_ns + SURGE_NS);
	if (!waits)
		traffic_learn(&it->baseline, &it->previous, BASELINE_NS);
	traffic_clear(&it->previous);
	if (!waits)
		traffic_learn(&it->previous, &it->latest, BASELINE_NS);
	traffic_clear(&it->latest);
	if (it->steps % SAVE_STEPS == 0)
		baseline_write(it->daemon->inst.gen, &it->baseline);
}

/* Many small floods add up, and so does what the limit on a large one has missed. */
static bool is_worth_a_limit(const struct adaptive *it, const struct attack *attack)
{
	const struct live_limit *limit = &attack->limit;
	double whole = it->leases.limited_per_s[limit->evidence];

	for (int i = 0; i < it->finding.count; i++)
		if (it->finding.attacks[i].limit.evidence == limit->evidence)
			whole += (double)it->finding.attacks[i].limit.flood_per_s;
	/* We know less of other hosts, whose answers may take ways that we do not see. */
	if (!attack->is_local && limit->flood_per_s < LEAST_FLOOD_PER_S)
		return false;
	return whole >= LEAST_LIMITED_PER_S &&
	       (double)limit->flood_per_s >= fmin(LEAST_FLOOD_PER_S, LEAST_MISSED_PART * whole);
}

static void time_initials(struct adaptive *it)
{
	bool found = false;

	for (int i = 0; i < it->finding.count; i++)
		found |= it->finding.attacks[i].limit.evidence == EVIDENCE_UNREPEATED;
	if (!found)
		it->initials_ns = 0;
	else if (!it->initials_ns)
		it->initials_ns = it->read_ns;
}

static void limit_floods(struct adaptive *it)
{
	struct error err;

	it->hurried_idly |= it->is_early;
	time_initials(it);
	for (int i = 0; i < it->finding.count; i++) {
		struct live_limit *limit = &it->finding.attacks[i].limit;
		int ret;

		if (!limit->evidence || !is_worth_a_limit(it, &it->finding.attacks[i]))
			continue;
		it->flooded = true;
		if (limit->evidence == EVIDENCE_UNREPEATED &&
		    it->read_ns < it->initials_ns + INITIALS_WAIT_NS)
			continue;
		it->hurried_idly = false;
		ret = adaptive_apply(it->daemon, limit, LEASE_NS, &it->leases.busy, &err);
		if (ret < 0 && ret != -EAGAIN)
			error_write(&it->trouble, NULL, "a flood is not being limited (%s): %s",
				    err.text, limit->text);
	}
}

static bool is_relieved(const struct adaptive *it)
{
	for (int i = 0; i < MAX_RELIEFS; i++)
		if (it->reliefs.items[i].is_open && it->reliefs.items[i].index >= 0)
			return true;
	return false;
}

static void report_surge(const struct adaptive *it)
{
	const struct generation *gen = it->daemon->inst.gen;
	const struct finding *finding = &it->finding;
	double per_s = finding->surge_per_s;
	const char *text = finding->surge_text;
	struct live_limit reported;

	for (int i = finding->count - 1; i >= 0; i--) {
		const struct live_limit *limit = &finding->attacks[i].limit;

		if (!limit->evidence && limit->flood_per_s >= LEAST_LIMITED_PER_S) {
			per_s = (double)limit->flood_per_s;
			text = limit->text;
		}
	}
	if (per_s < LEAST_LIMITED_PER_S || is_relieved(it))
		return;
	if (!surge_read(gen, &reported))
		say("adaptive: a surge is not limited, for lack of evidence: %.0f/s of %s", per_s,
		    text);
	surge_write(gen, text, per_s, REPORT_NS);
}

static int search(void *context)
{
	struct adaptive *it = context;

	attacks_find(&it->rest, &it->baseline, &it->scope, &it->finding);
	return 0;
}

static void on_finding(void *context, int status, const char *output)
{
	struct adaptive *it = context;

	it->trouble.text[0] = '\0';
	it->flooded |= status;
	if (!status)
		limit_floods(it);
	if (!status && !it->scope.only_evidence) {
		reliefs_begin(&it->reliefs, it->daemon, &it->latest, &it->finding,
			      &it->leases.busy);
		report_surge(it);
	}
	learn(it);
}

static void step(struct adaptive *it)
{
	double least_per_s = LEAST_FLOOD_PER_S, limited_per_s = 0;
	bool looks_at_all = false, is_time_to_report;

	it->steps++;
	/* A surge that is there from the start must be seen before it is learned. */
	is_time_to_report = it->steps < REPORT_STEPS || it->steps % REPORT_STEPS == 0;
	it->rest = it->latest;
	leases_review(&it->leases, it->daemon->inst.gen, &it->rest);
	for (size_t i = 0; i < ARRAY_SIZE(it->leases.limited_per_s); i++)
		limited_per_s += it->leases.limited_per_s[i];
	if (!it->is_early) {
		looks_at_all =
			reliefs_review(&it->reliefs, it->daemon, &it->latest, &it->leases.busy);
		looks_at_all |= is_time_to_report && is_above(it, SEARCH_RATIO, LEAST_FLOOD_PER_S);
	}
	it->flooded = limited_per_s > LEAST_FLOOD_PER_S || is_relieved(it);
	if (it->flooded)
		least_per_s = LEAST_MISSED_PER_S;
	it->scope =
		(struct search_scope){ &it->daemon->inst.iface, true, !looks_at_all, least_per_s };
	it->finding.count = 0;
	if (looks_at_all || suspect_rate(it) >= least_per_s)
		job_start(&it->job, it->daemon->loop, search, on_finding, it);
	else
		on_finding(it, 0, "");
}

static void read_samples(struct adaptive *it)
{
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	struct pkt_sample sample;

	traffic_clear(&it->recent);
	for (int n = 0; n < SAMPLE_RING && samples_next(it->daemon->inst.gen, &it->cursor, &sample);
	     n++)
		traffic_add(&it->recent, NULL, &sample);
	it->recent.duration_ns = now_ns - it->read_ns;
	it->read_ns = now_ns;
}

static void tick(void *state)
{
	struct adaptive *it = state;
	bool is_flooded;

	if (it->job)
		return;
	read_samples(it);
	traffic_clear(&it->rest);
	traffic_learn(&it->rest, &it->recent, BASELINE_NS);
	leases_set_aside(it->daemon->inst.gen, &it->rest);
	is_flooded = suspect_rate(it) >= LEAST_LIMITED_PER_S;
	it->hurried_idly &= is_flooded;
	it->is_early = is_flooded && !it->hurried_idly;
	/* The calm before the flood would only make it look smaller. */
	if (it->is_early)
		traffic_clear(&it->latest);
	traffic_learn(&it->latest, &it->recent, BASELINE_NS);
	if (it->is_early || it->latest.duration_ns >= STEP_NS)
		step(it);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	int ret = live_limits_check(daemon->inst.gen, err);
	struct adaptive *it;

	if (ret)
		return ret;
	it = mmap(NULL, sizeof(*it), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (it == MAP_FAILED)
		out_of_memory();
	it->daemon = daemon;
	it->cursor = samples_end(daemon->inst.gen);
	it->calm_ns = it->read_ns = time_ns(CLOCK_MONOTONIC);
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
	.tick_ms = TICK_MS,
	.diagnose = diagnose,
	.stop = stop,
};
