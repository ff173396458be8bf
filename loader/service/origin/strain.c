#include "service/origin/strain.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/mman.h>

#include "base/util.h"
#include "service/events/events.h"
#include "service/metrics/exposition.h"

/* More than any origin's. A worker's figures must fit in an integer, whatever it sends. */
#define LARGEST_FIGURE 1e9F

static int make_memory(void)
{
	int fd = memfd_create("origin", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd >= 0 && (ftruncate(fd, (off_t)origin_memory_bytes) ||
			fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)))
		close_fd(&fd);
	return fd;
}

int strain_open_memory(struct error *err)
{
	static int memory = -1;
	int fd = -1;

	if (memory < 0)
		memory = make_memory();
	if (memory >= 0)
		fd = fcntl(memory, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? error_system(err, -errno, "cannot make room for the origin's figures") : fd;
}

static bool observes(const struct policy *policy)
{
	return policy->observe || policy->adaptive.observe;
}

static struct error describe(const struct origin_report *report, const struct policy *policy)
{
	struct error text;

	if (report->state == ORIGIN_WELL)
		error_write(&text, NULL, "the origin is well again, and nothing is shed");
	else if (report->state == ORIGIN_FAILING)
		error_write(&text, NULL,
			    "the origin is slow or failing, and shedding did not help, so all "
			    "requests are admitted; look at the application and its database");
	else if (report->capacity_per_s == 0)
		error_write(
			&text, NULL,
			"the origin is strained, and has not answered yet; %u requests a second "
			"%s shed so that it can empty its queue",
			report->shed, observes(policy) ? "would be" : "are");
	else
		error_write(&text, NULL,
			    "the origin is strained: it can serve about %.0f usual requests a "
			    "second; %u a second are admitted and %u %s shed; 'xdplimit why' names "
			    "a flood",
			    report->capacity_per_s, report->served, report->shed,
			    observes(policy) ? "would be" : "are");
	return text;
}

static void announce(struct daemon *daemon, const struct origin_report *report)
{
	say("gate: %s", describe(report, daemon->inst.gen->policy).text);
	events_emit(daemon, json_pack("{ss ss sI sI sI sI sI}", "event", "origin", "state",
				      origin_state_names[report->state], "capacity",
				      (json_int_t)lroundf(report->capacity_per_s), "served",
				      (json_int_t)report->served, "shed", (json_int_t)report->shed,
				      "latency_ms", (json_int_t)lroundf(report->latency_ms),
				      "unloaded_ms", (json_int_t)lroundf(report->unloaded_ms)));
}

static float bounded(float figure)
{
	return fminf(fmaxf(figure, 0), LARGEST_FIGURE);
}

void strain_read(struct strain *strain, struct daemon *daemon, const struct origin_report *report)
{
	struct origin_report *latest = &strain->latest;
	__u32 before = latest->state;

	*latest = *report;
	latest->state %= ORIGIN_STATES;
	latest->latency_ms = bounded(report->latency_ms);
	latest->unloaded_ms = bounded(report->unloaded_ms);
	latest->capacity_per_s = bounded(report->capacity_per_s);
	strain->served += report->served;
	strain->shed += report->shed;
	if (latest->state != before)
		announce(daemon, latest);
}

bool strain_is_controlled(const struct strain *strain, const struct policy *policy)
{
	return origin_is_protected(policy) && !observes(policy) && strain->served;
}

void strain_diagnose(const struct strain *strain, const struct policy *policy,
		     struct faults *faults)
{
	if (strain->latest.state != ORIGIN_WELL)
		faults_add(faults, "origin", "%s", describe(&strain->latest, policy).text);
}

static void expose_one(struct exposition *out, const char *name, double value, const char *help)
{
	expose_family(out, name, help);
	expose_real(out, NULL, value);
}

void strain_measure(const struct strain *strain, struct exposition *out)
{
	const struct origin_report *latest = &strain->latest;

	expose_one(out, "origin_strained", latest->state == ORIGIN_STRAINED,
		   "1 while requests are shed to keep the origin up.");
	expose_one(out, "origin_failing", latest->state == ORIGIN_FAILING,
		   "1 while all are admitted, because shedding did not help.");
	expose_one(out, "origin_capacity_per_second", latest->capacity_per_s,
		   "Usual requests that it can serve; 0 until a strain has shown it.");
	expose_one(out, "origin_latency_seconds", latest->latency_ms / 1000,
		   "The mean time of its latest answers.");
	expose_one(out, "origin_unloaded_latency_seconds", latest->unloaded_ms / 1000,
		   "What those would have taken with no queue.");
	expose_one(out, "origin_in_flight", latest->in_flight, "Requests that it is working on.");
	expose_one(out, "origin_waiting", latest->waiting,
		   "Requests that wait at the gate for it.");
	expose_family(out, "origin_served_total", "Requests admitted to it, but for cheap ones.");
	expose_count(out, NULL, strain->served);
	expose_family(out, "origin_shed_total", "Requests challenged or refused for its sake.");
	expose_count(out, NULL, strain->shed);
}
