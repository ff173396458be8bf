/*
 * The lock under which an interface's state is changed. It is held for system calls alone: never
 * across output, parsing, loading or waiting. Each interface has its own, and so has each
 * state, which joined interfaces share.
 */
#pragma once

#include <signal.h>

#include "maps/layout.h"

#define LOCK_WAIT_MS 5000
/* For the ways out of a lockout, which then go ahead without it: its holder may be stopped. */
#define LOCK_BRIEF_MS 300

struct lock {
	int fd; /* -1 unless it is held */
	sigset_t mask;
};

/* @directory is the pin root, and @identity that of the state, or 0. Returns -EBUSY after @wait_ms,
 * or another negative errno. */
int lock_take(struct lock *lock, const char *directory, const char *ifname, __u64 identity,
	      unsigned int wait_ms);
void lock_release(struct lock *lock);

/* flock(LOCK_EX), with the same result. */
int flock_within(int fd, unsigned int wait_ms);
