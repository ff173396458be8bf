/* Tells when `status --check` begins to fail, and when it passes again. */
#include <string.h>

#include "base/printable.h"
#include "base/util.h"
#include "service/health.h"
#include "service/notify/notify.h"
#include "service/services.h"
#include "service/state/history.h"

#define TICK_MS 2000
/* So many messages fit in an event, however they are escaped. */
#define MAX_TOLD_FAULTS 3
#define UNHEALTHY_SUFFIX ".unhealthy"

/* A change counts once two checks in a row have seen it, so that a reload raises no alarm. */
struct health_watch {
	struct daemon *daemon;
	json_t *last; /* the message of each check that failed last time, or NULL at first */
	json_t *told; /* its keys are the checks that have been told of since it was last healthy */
};

static struct history_path told_path(const struct daemon *daemon)
{
	return history_path(daemon->state_directory, daemon->ifname, UNHEALTHY_SUFFIX);
}

static json_t *failing_checks(const struct daemon *daemon)
{
	json_t *failing = json_object();
	struct faults faults;
	struct fault plain;

	health_check(&daemon->inst, daemon->services, true, &faults);
	for (const struct fault *it = faults.items; it < faults.items + faults.count; it++) {
		printable_copy(plain.check, sizeof(plain.check), it->check);
		printable_copy(plain.text, sizeof(plain.text), it->text);
		/* Telling a command of its own failure would only make it fail again. */
		if (strcmp(plain.check, NOTIFY_CHECK) != 0 &&
		    !json_object_get(failing, plain.check))
			json_object_set_new(failing, plain.check, json_string(plain.text));
	}
	return failing;
}

static json_t *keys_of(json_t *object)
{
	json_t *keys = json_array(), *value;
	const char *key;

	json_object_foreach(object, key, value)
		json_array_append_new(keys, json_string(key));
	return keys;
}

/* A restart often is the cure, so the next service must know that a failure has been told. */
static void remember(const struct health_watch *watch)
{
	struct history_path path = told_path(watch->daemon);
	struct error ignored; /* then a restart tells of the failure again, or of no recovery */

	if (json_object_size(watch->told))
		history_write(path.text, json_incref(watch->told), &ignored);
	else
		unlink(path.text);
}

static void tell_failures(struct health_watch *watch, json_t *failing)
{
	json_t *faults = json_array(), *message;
	const char *check;

	json_object_foreach(failing, check, message) {
		if (!json_object_get(watch->last, check) || json_object_get(watch->told, check))
			continue;
		json_object_set_new(watch->told, check, json_true());
		if (json_array_size(faults) < MAX_TOLD_FAULTS)
			json_array_append_new(
				faults, json_pack("{ss sO}", "check", check, "message", message));
	}
	if (json_array_size(faults)) {
		notify_announce(watch->daemon,
				json_pack("{ss so sO}", "event", "health_failed", "checks",
					  keys_of(failing), "faults", faults));
		remember(watch);
	}
	json_decref(faults);
}

static void tell_recovery(struct health_watch *watch)
{
	notify_announce(watch->daemon, json_pack("{ss so}", "event", "health_recovered", "checks",
						 keys_of(watch->told)));
	json_object_clear(watch->told);
	remember(watch);
}

static void tick(void *state)
{
	struct health_watch *watch = state;
	json_t *failing = failing_checks(watch->daemon);

	if (json_object_size(failing))
		tell_failures(watch, failing);
	else if (watch->last && !json_object_size(watch->last) && json_object_size(watch->told))
		tell_recovery(watch);
	json_decref(watch->last);
	watch->last = failing;
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy->events.file[0] || policy->notify.program[0];
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct health_watch *watch = *state;
	struct error ignored; /* there is no such file if it was healthy */
	json_t *saved;

	history_read(told_path(daemon).text, &saved, &ignored);
	watch->told = json_object();
	json_object_update_new(watch->told, saved);
	return 0;
}

static void stop(void *state)
{
	struct health_watch *watch = state;

	json_decref(watch->last);
	json_decref(watch->told);
}

const struct service health_service = {
	.name = "health",
	.wanted = wanted,
	.size = sizeof(struct health_watch),
	.start = start,
	.tick = tick,
	.tick_ms = TICK_MS,
	.stop = stop,
};
