/*
 * The host of `run`'s services: it runs those that the running policy names. Nothing in its loop
 * waits (see job.h), or parses text from the network (see worker.h).
 */
#pragma once

#include <event2/event.h>

#include "kernel/attach/instance.h"
#include "kernel/dynset/dynset.h"
#include "service/responder/challenge.h"
#include "service/say.h"

struct exposition;
struct daemon;
struct worker;

struct service {
	const char *name;
	/* It runs if the policy has this key, and starts afresh if its value changes. */
	const char *section;
	/* Optional: whether it should run, if that key alone does not tell. */
	bool (*wanted)(const struct daemon *daemon, const struct policy *policy);
	/* Completes "no 'xdplimit run' ..." with what is lost, if the policy asks for it. */
	const char *without;
	/*
	 * Optional: refuses a file before it is attached. @running is NULL unless the service
	 * runs.
	 */
	int (*check)(const struct policy *policy, const struct policy *running, struct error *err);
	/*
	 * Of its state, whose first member must be `struct daemon *`. The daemon allocates it,
	 * zeroes the rest, and frees it after stop(). With no size, start() sets *state, and stop()
	 * frees it.
	 */
	size_t size;
	/* On failure it leaves nothing to stop, and is tried again later: soon, for -EAGAIN. */
	int (*start)(struct daemon *daemon, void **state, struct error *err);
	/* Optional: called every @tick_ms. */
	void (*tick)(void *state);
	unsigned int tick_ms;
	/*
	 * Optional: hears of every change to bans and group members, its own too: before a tick, or
	 * later in a storm. Its start() must call daemon_watch_dynset().
	 */
	dynset_listener *on_entry;
	/* Optional: daemon->inst.gen has replaced @old. Returns false to be started afresh. */
	bool (*follow)(void *state, const struct generation *old);
	/* Optional: a reload, whether or not the policy changed. */
	void (*reread)(void *state);
	/* Optional: its log may have been rotated. That is so at a reload too. */
	int (*reopen)(void *state, struct error *err);
	/* Optional: adds what it is failing to do now. It is called often. */
	void (*diagnose)(void *state, struct faults *faults);
	/* Optional: adds its families to a scrape. See exposition.h. */
	void (*measure)(void *state, struct exposition *out);
	void (*stop)(void *state);
	/* Optional: the main function of its worker. */
	int (*work)(const struct policy *policy, struct event_base *loop, struct error *err);
	/* With that: a message from its worker, which is not to be trusted. */
	void (*on_message)(void *state, const void *bytes, size_t size);
	/* Optional: a process of its worker has started, the first or a later one. */
	void (*on_worker)(void *state, struct worker *worker);
	bool dials; /* its worker may look names up, and connect */
	bool asks;  /* it may test-run a program that it is given */
};

#define MAX_SERVICES 24

/* What the daemon keeps for each service. */
struct hosted {
	struct daemon *daemon;
	const struct service *service;
	void *state; /* NULL unless it runs */
	struct event *timer;
	struct error complaint; /* its last, or no text */
	__u64 complained_ns;
};

/* One watch on the bans and group members, shared by the services that have on_entry(). */
struct dynset_feed {
	struct dynset_changes *watch; /* while any of them runs */
	__u64 identity;		      /* of the kernel state that it watches */
	bool failing;
};

struct daemon {
	/* The caller sets these. */
	const struct service *const *services; /* in the order of starting; ends with NULL */
	const char *pin_root, *ifname;
	const char
		*followed; /* at first @ifname; if that goes, an interface that was joined to it */
	const char *state_directory; /* or NULL */

	bool restarted; /* after it died */
	struct event_base *loop;
	/* Unlocked. It may have lost its interface, and can lag a change by a fifth of a second. */
	struct instance inst;
	struct dynset_feed feed;
	/*
	 * Signs passes. It is all zeros until a gate has run. The cluster replaces it with the
	 * first that any node brought to Redis.
	 */
	__u8 pass_key[TOKEN_KEY_BYTES];
	struct hosted hosted[MAX_SERVICES]; /* as @services are numbered */
};

/* Refuses a policy whose services could not start. */
int daemon_check(const struct daemon *daemon, const struct policy *policy, struct error *err);

/* Takes over @inst, and stops the services that cannot carry on under its policy. */
void daemon_follow(struct daemon *daemon, struct instance *inst);
/* Starts those that should run and do not. Returns the first failure; with no @err, says each. */
int daemon_start(struct daemon *daemon, struct error *err);
void daemon_stop(struct daemon *daemon);
void daemon_reread(struct daemon *daemon);
int daemon_reopen(struct daemon *daemon, struct error *err);
void daemon_diagnose(const struct daemon *daemon, struct faults *faults);

/* @daemon may be NULL, for a service that has `without`. */
bool service_is_wanted(const struct service *service, const struct daemon *daemon,
		       const struct policy *policy);

/*
 * Says @err, unless it is what the service said last. It is a fault for a minute, or until one
 * with no text ends it.
 */
void daemon_complain(struct daemon *daemon, const struct service *service, const struct error *err);

void faults_add(struct faults *faults, const char *check, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* A service's state, or NULL if it is not running. */
void *daemon_state(const struct daemon *daemon, const struct service *service);

/* Around every change to bans and group members. It never waits: try again after -EAGAIN. */
int daemon_lock(struct daemon *daemon, struct error *err);
void daemon_unlock(struct daemon *daemon);

/* Brings daemon->feed up to date. The service that is starting hears only of later changes. */
int daemon_watch_dynset(struct daemon *daemon, struct error *err);
/* The same for one that runs, which hears of them all. */
void daemon_catch_up(struct daemon *daemon);

/* Calls @callback every @ms, until event_free(). */
struct event *loop_every(struct event_base *loop, unsigned int ms, event_callback_fn callback,
			 void *context);
