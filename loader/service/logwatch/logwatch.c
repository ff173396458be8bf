/* The daemon's half: it opens the log for the worker, and keeps the totals. */
#include "service/logwatch/logwatch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "kernel/state/control.h"
#include "service/logwatch/answers.h"
#include "service/logwatch/internal.h"
#include "service/metrics/exposition.h"
#include "service/resolver/resolver.h"
#include "service/services.h"
#include "service/triage/triage.h"

#define LOOK_MS 100
/* How long a rotation may leave the log's name without a file. */
#define ROTATION_NS (5 * NS_PER_S)
/* So many lines in a row, or the first ones, are more than a stray. */
#define RUN_OF_LINES 10

struct watcher {
	struct daemon *daemon;
	struct worker *worker;
	struct stat given;     /* the newest file that the worker has */
	bool from_end;	       /* what the log holds now is older than the worker */
	struct error unopened; /* why the log cannot be read, or no text */
	__u64 present_ns;      /* when its name last had a file */
	__u64 unreadable_run, lacking_run[MAX_RULES]; /* of the latest lines */
	__u32 warned;				      /* a bit for each rule */
	struct watch_counts totals;
	struct penalties penalties;
	struct proxies proxies;
};

static const struct watch_section *section(const struct watcher *watcher)
{
	return &watcher->daemon->inst.gen->policy->watch;
}

/* Merely opening a device or a pipe can act on it, so O_PATH comes first. */
static int open_log(const char *path, struct stat *status, struct error *err)
{
	int fd, place = open(path, O_PATH | O_CLOEXEC);
	char link[32];

	if (place < 0)
		return error_system(err, -errno, "%s", path);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", place);
	if (fstat(place, status) || !S_ISREG(status->st_mode))
		fd = error_set(err, -EINVAL, "%s is not a regular file", path);
	else if ((fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
		fd = error_system(err, -errno, "%s", path);
	close(place);
	return fd;
}

static void give_log(struct watcher *watcher)
{
	struct watch_message message = { WATCH_FILE };
	struct error err = {};
	struct stat status = {};
	int fd = open_log(section(watcher)->log, &status, &err);

	if (fd == -ENOENT && strpbrk(section(watcher)->log, "*?["))
		error_set(&err, fd,
			  "%s; it is taken as one file's name, not as a pattern, so name the file "
			  "itself",
			  err.text);
	else if (fd < 0)
		error_set(&err, fd, "%s; waiting for it, so make it or correct its name", err.text);
	if (fd != -ENOENT || !watcher->given.st_ino ||
	    time_ns(CLOCK_MONOTONIC) > watcher->present_ns + ROTATION_NS) {
		if (fd < 0 && strcmp(err.text, watcher->unopened.text) != 0)
			say("watch: %s", err.text);
		watcher->unopened = err;
	}
	watcher->from_end &= fd != -ENOENT;
	if (fd < 0)
		return;
	message.offset = watcher->from_end ? status.st_size : 0;
	if (!worker_send(watcher->worker, &message, sizeof(message), fd)) {
		watcher->given = status;
		watcher->from_end = false;
	}
	close(fd);
}

static void tick(void *context)
{
	struct watcher *watcher = context;
	struct stat status;

	penalties_impose(&watcher->penalties, watcher->worker);
	if (!section(watcher)->log[0])
		return;
	proxies_update(&watcher->proxies, watcher->daemon->inst.gen, watcher->worker);
	/* The worker holds its file open, so no other can take that inode number. */
	if (stat(section(watcher)->log, &status) || status.st_ino != watcher->given.st_ino ||
	    status.st_dev != watcher->given.st_dev) {
		give_log(watcher);
	} else {
		watcher->present_ns = time_ns(CLOCK_MONOTONIC);
		watcher->unopened.text[0] = '\0';
	}
}

static void on_worker(void *context, struct worker *worker)
{
	struct watcher *watcher = context;

	watcher->worker = worker;
	watcher->given = (struct stat){};
	watcher->from_end = true;
	watcher->proxies.sent = (struct last_good_key){};
	proxies_update(&watcher->proxies, watcher->daemon->inst.gen, worker);
	if (section(watcher)->log[0])
		give_log(watcher);
}

static struct error lack_of(const struct watcher *watcher, const struct rule *rule)
{
	__u32 lacking = rule_needs(rule) & ~watcher->totals.logged;
	int field = lacking ? __builtin_ctz(lacking) : LOG_HEADERS;
	struct error lack;

	if (field == LOG_HEADERS) {
		error_write(&lack, NULL,
			    "watch: rule %s skips lines of %s, which lack a header that it goes "
			    "by; log that, as nginx's $http_NAME does, and name it in \"format\"",
			    rule->name, section(watcher)->log);
		return lack;
	}

	error_write(&lack, NULL,
		    "watch: rule %s skips lines of %s, which lack the field \"%s\"; %s", rule->name,
		    section(watcher)->log, log_field_names[field],
		    field == LOG_COOKIE && !section(watcher)->format[0]
			    ? "add ' $request_time \"$http_cookie\"' to the combined format"
			    : "log it, and name it in \"format\"");
	return lack;
}

static void add_counts(struct watcher *watcher, const struct watch_counts *counts)
{
	const struct watch_section *watch = section(watcher);
	struct watch_counts *totals = &watcher->totals;
	bool read_any = counts->unreadable < counts->lines;

	if (counts->unreadable && !totals->unreadable)
		say("watch: skipping lines of %s that do not fit its format; %s", watch->log,
		    log_advice(counts->diagnosis).text);
	proxies_note(&watcher->proxies, watch->log, counts);
	totals->diagnosis = counts->diagnosis;
	totals->logged = read_any ? counts->logged : totals->logged;
	watcher->unreadable_run = read_any ? 0 : watcher->unreadable_run + counts->lines;
	for (int i = 0; read_any && i < watch->rule_count; i++) {
		bool lacks =
			rule_needs(&watch->rules[i]) & ~counts->logged || !(counts->shown >> i & 1);

		watcher->lacking_run[i] = lacks ? watcher->lacking_run[i] + counts->lines : 0;
		if (lacks && !(watcher->warned >> i & 1))
			say("%s", lack_of(watcher, &watch->rules[i]).text);
		watcher->warned |= lacks << i;
	}
	totals->lines += counts->lines;
	totals->unreadable += counts->unreadable;
	totals->origin.requests += counts->origin.requests;
	totals->origin.errors += MIN(counts->origin.errors, counts->origin.requests);
	for (int i = 0; i < LATENCY_BINS; i++)
		totals->origin.latencies[i] += counts->origin.latencies[i];
}

static void on_message(void *context, const void *bytes, size_t size)
{
	const struct watch_message *message = bytes;
	struct watcher *watcher = context;
	const struct generation *gen = watcher->daemon->inst.gen;

	/* The gate sees more: what is not logged, and what is still in progress. */
	if (size == sizeof(struct top_requests) && !gen->policy->gate.listener.listen[0])
		control_publish_requests(gen, bytes);
	resolver_hear(watcher->daemon, bytes, size);
	triage_hear(watcher->daemon, bytes, size);
	if (size != sizeof(*message))
		return;
	if (message->kind == WATCH_COUNTS)
		add_counts(watcher, &message->counts);
	else if (message->kind == WATCH_OFFENDERS)
		penalties_queue(&watcher->penalties, watcher->worker, message);
	else if (message->kind == WATCH_PATHS)
		penalties_report(&watcher->penalties, message);
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return watch_is_on(&policy->watch);
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	struct stat status;
	int fd = open_log(policy->watch.log, &status, err);

	if (fd >= 0)
		return close(fd);
	return fd == -ENOENT ? 0 : fd;
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct watcher *watcher = *state;
	int answers = answers_channel(ANSWERS_READER, err);

	if (answers < 0)
		return answers;
	watcher->penalties.daemon = daemon;
	watcher->penalties.service = &watch_service;
	watcher->worker = worker_start(daemon, &watch_service, watcher, &answers, 1);
	return 0;
}

static bool follow(void *state, const struct generation *old)
{
	const struct watcher *watcher = state;
	const struct policy *policy = watcher->daemon->inst.gen->policy;

	return policy_same_key(old->policy, policy, "watch/rules") &&
	       policy_same_key(old->policy, policy, "watch/format") &&
	       policy_same_key(old->policy, policy, "gate/listen");
}

static bool is_run(const struct watcher *watcher, __u64 lines)
{
	return lines && lines >= MIN(watcher->totals.lines, RUN_OF_LINES);
}

static void diagnose(void *state, struct faults *faults)
{
	const struct watcher *watcher = state;
	const struct watch_section *watch = section(watcher);

	if (watcher->unopened.text[0])
		faults_add(faults, "watch", "watch: %s", watcher->unopened.text);
	if (is_run(watcher, watcher->unreadable_run))
		faults_add(faults, "watch", "watch: it can read none of the latest lines of %s; %s",
			   watch->log, log_advice(watcher->totals.diagnosis).text);
	for (int i = 0; i < watch->rule_count; i++)
		if (is_run(watcher, watcher->lacking_run[i]))
			faults_add(faults, "watch", "%s", lack_of(watcher, &watch->rules[i]).text);
	if (watcher->penalties.proxy_until_ns > time_ns(CLOCK_MONOTONIC))
		faults_add(faults, "watch", "%s", watcher->penalties.proxy.text);
}

static void measure(void *state, struct exposition *out)
{
	const struct watcher *watcher = state;

	expose_family(out, "watch_lines_total",
		      "Lines read from the access log, or reported answers.");
	expose_count(out, NULL, watcher->totals.lines);
	expose_family(out, "watch_unreadable_lines_total",
		      "Lines of the access log that were too long, or in another format.");
	expose_count(out, NULL, watcher->totals.unreadable);
	penalties_measure(&watcher->penalties, out);
}

static void stop(void *state)
{
	struct watcher *watcher = state;

	worker_stop(watcher->worker);
}

const struct service watch_service = {
	.name = "watch",
	.section = "watch/log",
	.wanted = wanted,
	.without = "watches the access log",
	.check = check,
	.size = sizeof(struct watcher),
	.start = start,
	.tick = tick,
	.tick_ms = LOOK_MS,
	.follow = follow,
	.diagnose = diagnose,
	.measure = measure,
	.stop = stop,
	.work = watch_work,
	.on_message = on_message,
	.on_worker = on_worker,
};

const struct origin_log *watch_origin(const struct daemon *daemon)
{
	const struct watcher *watcher = daemon_state(daemon, &watch_service);

	return watcher ? &watcher->totals.origin : NULL;
}
