/* Gives events to the operator's command: one at a time, in order, and at a bounded rate. */
#include "service/notify/notify.h"

#include <errno.h>

#include "base/util.h"
#include "service/entry_json.h"
#include "service/events/events.h"
#include "service/job.h"
#include "service/metrics/exposition.h"
#include "service/notify/hook.h"
#include "service/services.h"
#include "service/state/history.h"

#define TICK_MS 1000
/* Ten a minute, once the burst is spent. */
#define INTERVAL_NS (6 * NS_PER_S)
#define BURST 20
#define MAX_WAITING 64
/* A command may act on what it hears, so it is not told of the distant past. */
#define MAX_AGE_NS (600 * NS_PER_S)
/* A failure is a fault for so long. It stays one if the command then cannot even be started. */
#define FAULT_NS (60 * NS_PER_S)
#define UNSENT_SUFFIX ".unsent"

struct notifier {
	struct daemon *daemon;
	json_t *waiting;
	struct job *job;
	char line[PIPE_BUF + 1]; /* of that job; empty if it only tries the command */
	__u64 tat_ns;		 /* of the GCRA */
	__u64 try_ns;		 /* when to try the command next, or 0 */
	struct error failure;	 /* as last said, or no text */
	__u64 sent, failed, dropped;
};

static void send_next(struct notifier *notifier);

static int run(void *context)
{
	const struct notifier *notifier = context;
	const struct notify_section *section = &notifier->daemon->inst.gen->policy->notify;
	struct error err;

	if (!hook_run(section, notifier->line[0] ? notifier->line : NULL, &err))
		return EXIT_SUCCESS;
	error_wrap(&err, 0, "notify: %s", section->program);
	if (notifier->line[0])
		return job_status(-EIO, &err);
	return job_status_if_new(-EIO, &err, &notifier->failure);
}

static void on_done(void *context, int status, const char *output)
{
	struct notifier *notifier = context;

	job_note_failure(&notifier->failure, status, output);
	if (notifier->line[0])
		*(status ? &notifier->failed : &notifier->sent) += 1;
	if (status && !notifier->try_ns)
		notifier->try_ns = time_ns(CLOCK_MONOTONIC) + FAULT_NS;
	send_next(notifier);
}

static bool is_fresh(const json_t *event)
{
	const char *time = json_string_value(json_object_get(event, "time"));
	__u64 at_ns;

	return time && timestamp_parse(time, &at_ns) &&
	       at_ns + MAX_AGE_NS > time_ns(CLOCK_REALTIME);
}

/* Moves the first event that is fit to be sent into notifier->line. */
static bool take_line(struct notifier *notifier)
{
	while (json_array_size(notifier->waiting)) {
		const json_t *event = json_array_get(notifier->waiting, 0);
		size_t length = is_fresh(event) ? event_format(event, notifier->line) : 0;

		json_array_remove(notifier->waiting, 0);
		notifier->line[length] = '\0';
		if (length)
			return true;
		notifier->dropped++;
	}
	return false;
}

static void send_next(struct notifier *notifier)
{
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	bool has_budget = notifier->tat_ns <= now_ns + (BURST - 1) * INTERVAL_NS;

	if (notifier->job)
		return;
	if (has_budget && take_line(notifier))
		notifier->tat_ns = MAX(notifier->tat_ns, now_ns) + INTERVAL_NS;
	else if (notifier->try_ns && now_ns >= notifier->try_ns)
		notifier->line[0] = '\0';
	else
		return;
	notifier->try_ns = 0;
	job_start(&notifier->job, notifier->daemon->loop, run, on_done, notifier);
}

/* Takes the reference. */
static void enqueue(struct notifier *notifier, json_t *event)
{
	if (json_array_size(notifier->waiting) == MAX_WAITING) {
		json_array_remove(notifier->waiting, 0);
		if (!notifier->dropped++)
			say("notify: events come faster than they may be sent; dropping the "
			    "oldest");
	}
	json_array_append_new(notifier->waiting, event);
}

void notify_announce(struct daemon *daemon, json_t *event)
{
	struct notifier *notifier = daemon_state(daemon, &notify_service);

	if (notifier) {
		enqueue(notifier, event_stamp(daemon, json_incref(event)));
		send_next(notifier);
	}
	events_emit(daemon, event);
}

static void tick(void *state)
{
	send_next(state);
}

static struct history_path unsent_path(const struct daemon *daemon)
{
	return history_path(daemon->state_directory, daemon->ifname, UNSENT_SUFFIX);
}

/* A command that is missing is a fault, and no reason to leave the interface unprotected. */
static void try_command(void *state)
{
	struct notifier *notifier = state;

	notifier->try_ns = time_ns(CLOCK_MONOTONIC);
	send_next(notifier);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct history_path path = unsent_path(daemon);
	struct notifier *notifier = *state;
	struct error ignored; /* there is seldom such a file */
	json_t *unsent, *event;
	size_t i;

	notifier->waiting = json_array();
	history_read(path.text, &unsent, &ignored);
	/* If it cannot be removed, every start would send its events again. */
	if (!unlink(path.text))
		json_array_foreach(unsent, i, event)
			enqueue(notifier, json_incref(event));
	json_decref(unsent);
	try_command(notifier);
	return 0;
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy->notify.program[0];
}

static bool follow(void *state, const struct generation *old)
{
	const struct notifier *notifier = state;

	if (!policy_same_key(old->policy, notifier->daemon->inst.gen->policy, "notify"))
		try_command(state);
	return true;
}

static void diagnose(void *state, struct faults *faults)
{
	const struct notifier *notifier = state;

	if (notifier->failure.text[0])
		faults_add(faults, NOTIFY_CHECK, "%s; mend that, and run 'xdplimit reload %s'",
			   notifier->failure.text, notifier->daemon->ifname);
}

static void measure(void *state, struct exposition *out)
{
	const struct notifier *notifier = state;

	expose_family(out, "notify_events_total", "Events for the notify command, by their fate.");
	expose_count(out, LABELS("outcome", "sent"), notifier->sent);
	expose_count(out, LABELS("outcome", "failed"), notifier->failed);
	expose_count(out, LABELS("outcome", "dropped"), notifier->dropped);
}

static void stop(void *state)
{
	struct notifier *notifier = state;
	struct history_path path = unsent_path(notifier->daemon);
	struct error err;

	job_cancel(&notifier->job);
	if (json_array_size(notifier->waiting) &&
	    history_write(path.text, json_incref(notifier->waiting), &err))
		say("notify: %s; the events that were waiting are lost", err.text);
	json_decref(notifier->waiting);
}

const struct service notify_service = {
	.name = "notify",
	.wanted = wanted,
	.without = "runs the notify command",
	.size = sizeof(struct notifier),
	.start = start,
	.tick = tick,
	.tick_ms = TICK_MS,
	.follow = follow,
	.reread = try_command,
	.diagnose = diagnose,
	.measure = measure,
	.stop = stop,
};
