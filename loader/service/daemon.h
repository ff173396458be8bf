/*
 * The loop of `run`. It hosts whichever services the running policy names, and follows that policy
 * whoever changes it. Nothing here parses text from the network: see worker.h.
 */
#pragma once

#include <event2/event.h>

#include "kernel/attach/instance.h"

struct exposition;
struct daemon;

struct service {
	const char *name;
	/* It runs if the policy has this key, and starts afresh if its value changes. */
	const char *section;
	/* In place of that: whether it should run. */
	bool (*wanted)(const struct daemon *daemon, const struct policy *policy);
	/*
	 * Optional: refuses a file before it is attached. @running is NULL unless the service
	 * runs.
	 */
	int (*check)(const struct policy *policy, const struct policy *running, struct error *err);
	/* On failure it leaves nothing to stop, and is tried again later. */
	int (*start)(struct daemon *daemon, void **state, struct error *err);
	/* Optional: daemon->inst.gen has replaced @old. Returns false to be started afresh. */
	bool (*follow)(void *state, const struct generation *old);
	/* Optional: SIGHUP, whether or not the policy changed. */
	void (*hangup)(void *state);
	/* Optional: adds its families to a scrape. See exposition.h. */
	void (*measure)(void *state, struct exposition *out);
	void (*stop)(void *state);
	/* Optional: the main function of its worker. */
	int (*work)(const struct policy *policy, struct event_base *loop, struct error *err);
};

#define MAX_SERVICES 16

struct daemon {
	/* The caller sets these. */
	const struct service *const
		*services; /* in the order in which they start; ends with NULL */
	const char *pin_root, *ifname;
	const char *state_directory; /* or NULL */
	void (*say)(const char *format, ...) __attribute__((format(printf, 1, 2)));
	/*
	 * Reads the policy file, passes it to daemon_check(), and attaches it. Says why if it
	 * fails.
	 */
	bool (*attach)(struct daemon *daemon, void *context);
	void *context;

	struct event_base *loop;
	struct instance inst;		       /* attached, and unlocked */
	struct dynset_feed *dynset_feed;       /* while a service listens to it */
	void *states[MAX_SERVICES];	       /* of the services that run */
	struct error complaints[MAX_SERVICES]; /* the last of each */
};

/* Attaches, then runs until SIGTERM, SIGINT or a detach. Returns -ECANCELED if attach() failed. */
int daemon_run(struct daemon *daemon, struct error *err);

int daemon_check(const struct daemon *daemon, const struct policy *policy, struct error *err);

/* Says @err, unless it is what the service said last. One with no text only ends that. */
void daemon_complain(struct daemon *daemon, const struct service *service, const struct error *err);

/* A service's state, or NULL if it is not running. */
void *daemon_state(const struct daemon *daemon, const struct service *service);

/* Around every change to bans and group members. It waits for other commands, a few seconds at
 * most. */
int daemon_lock(struct daemon *daemon, struct error *err);
void daemon_unlock(struct daemon *daemon);

/* Whether daemon->inst.gen is still on the hook. It can lag a change by a fifth of a second. */
bool daemon_is_current(const struct daemon *daemon);

/* Calls @callback every @ms, until event_free(). */
struct event *loop_every(struct event_base *loop, unsigned int ms, event_callback_fn callback,
			 void *context);
