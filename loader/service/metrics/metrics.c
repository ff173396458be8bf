/* The daemon's half: it owns the socket, and makes the text. */
#include "service/metrics/metrics.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"
#include "service/health.h"
#include "service/services.h"
#include "service/worker.h"

/* After making the text, the daemon rests this many times as long: a flood gets 2% of a core. */
#define REST_FACTOR 50
#define COUNTING_PAUSE_US 250000

struct metrics {
	struct daemon *daemon;
	struct worker *worker;
	struct event *answering, *counting;
	struct dynset_walk walk;
	struct dynset_count entries; /* from the last walk that ended */
	__u64 rested_ns;
};

/* A walk that one step does not end goes on in the background, for a later scrape. */
static int count_entries(struct metrics *metrics, struct error *err)
{
	int ret = dynset_count_step(metrics->daemon->inst.gen, &metrics->walk, &metrics->entries,
				    err);

	if (metrics->walk.under_way)
		evtimer_add(metrics->counting, &(struct timeval){ .tv_usec = COUNTING_PAUSE_US });
	return ret;
}

/* These two leave a failure for the next scrape to meet and report. */
static void count_on(evutil_socket_t fd, short what, void *context)
{
	count_entries(context, &(struct error){});
}

static void count_all(struct metrics *metrics)
{
	do
		count_entries(metrics, &(struct error){});
	while (metrics->walk.under_way);
	evtimer_del(metrics->counting);
}

static void expose_health(const struct daemon *daemon, struct exposition *out)
{
	struct faults faults;

	health_check(&daemon->inst, daemon->services, true, &faults);
	expose_family(out, "healthy", "1 while all that the policy asks for is happening.");
	expose_count(out, NULL, !faults.count);
	expose_family(out, "faults", "What is not happening, by the check that found it.");
	for (__u64 i = 0; i < faults.count; i++) {
		__u64 earlier = 0, all = 0;

		for (__u64 other = 0; other < faults.count; other++) {
			bool same = !strcmp(faults.items[other].check, faults.items[i].check);

			earlier += same && other < i;
			all += same;
		}
		if (!earlier)
			expose_count(out, LABELS("check", faults.items[i].check), all);
	}
}

static int write_text(struct metrics *metrics, FILE *file, struct error *err)
{
	const struct daemon *daemon = metrics->daemon;
	struct exposition out = { .file = file, .interface = daemon->ifname };
	int ret = metrics->walk.under_way ? 0 : count_entries(metrics, err);

	ret = ret ?: metrics_expose(&daemon->inst, &metrics->entries, &out, err);
	if (ret)
		return ret;
	expose_health(daemon, &out);
	for (int i = 0; daemon->services[i]; i++)
		if (daemon->hosted[i].state && daemon->services[i]->measure)
			daemon->services[i]->measure(daemon->hosted[i].state, &out);
	return fflush(file) || ferror(file) ? error_system(err, -errno, "cannot write the text")
					    : 0;
}

static int send_text(struct metrics *metrics, struct error *err)
{
	int ret, fd = memfd_create("metrics", MFD_CLOEXEC);
	FILE *file;

	if (fd < 0)
		return error_system(err, -errno, "cannot make a file for the text");
	file = must(fdopen(fd, "w"));
	ret = write_text(metrics, file, err);
	if (!ret)
		ret = worker_send(metrics->worker, "", 1, fd);
	fclose(file);
	return ret;
}

static void answer(evutil_socket_t fd, short what, void *context)
{
	__u64 began_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
	struct metrics *metrics = context;
	struct error err = {};

	if (send_text(metrics, &err))
		worker_send(metrics->worker, "", 1, -1);
	daemon_complain(metrics->daemon, &metrics_service, &err);
	metrics->rested_ns = time_ns(CLOCK_MONOTONIC) +
			     (time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * REST_FACTOR;
}

static void on_request(void *context, const void *bytes, size_t size)
{
	struct metrics *metrics = context;
	__u64 now_ns = time_ns(CLOCK_MONOTONIC), wait_ns = MAX(metrics->rested_ns, now_ns) - now_ns;
	struct timeval wait = { (time_t)(wait_ns / NS_PER_S), (long)(wait_ns % NS_PER_S / 1000) };

	if (!evtimer_pending(metrics->answering, NULL))
		evtimer_add(metrics->answering, &wait);
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	const char *address = policy->metrics.listen;
	int fd;

	if (running && !strcmp(address, running->metrics.listen))
		return 0;
	fd = endpoint_listen(address, err);
	if (fd >= 0)
		return close(fd);
	/* Our own socket will be closed before the new one is made. */
	return fd == -EADDRINUSE && running && endpoints_collide(address, running->metrics.listen)
		       ? 0
		       : fd;
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	int listener = endpoint_listen(daemon->inst.gen->policy->metrics.listen, err);
	struct metrics *metrics = *state;

	if (listener < 0)
		return listener;
	metrics->answering = must(evtimer_new(daemon->loop, answer, metrics));
	metrics->counting = must(evtimer_new(daemon->loop, count_on, metrics));
	count_all(metrics);
	metrics->worker = worker_start(daemon, &metrics_service, metrics, &listener, 1);
	return 0;
}

/* The new policy may number its groups differently. */
static bool follow(void *state, const struct generation *old)
{
	count_all(state);
	return true;
}

static void stop(void *state)
{
	struct metrics *metrics = state;

	worker_stop(metrics->worker);
	event_free(metrics->answering);
	event_free(metrics->counting);
}

const struct service metrics_service = {
	.name = "metrics",
	.section = "metrics",
	.without = "serves the metrics",
	.check = check,
	.size = sizeof(struct metrics),
	.start = start,
	.follow = follow,
	.stop = stop,
	.work = metrics_work,
	.on_message = on_request,
};
