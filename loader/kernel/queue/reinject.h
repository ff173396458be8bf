/*
 * Putting a frame into the host's stack as if it had just arrived on the interface. AF_XDP cannot,
 * so it is written to a TAP device whose tc program redirects it. The device goes with its
 * descriptor.
 */
#pragma once

#include "kernel/generation.h"

struct reinject {
	int tap;
	struct sync_state *sync_state;
	bool appends_cookies; /* XDP will see the frame again */
	__u64 cookies[256];   /* random, and used from the end */
	size_t nr_cookies;
	__u32 next_slot;
};

/* Whether this host can make TAP devices at all. */
int reinject_check(struct error *err);
int reinject_open(const struct generation *gen, const struct iface *iface,
		  struct reinject *reinject, struct error *err);
void reinject_close(struct reinject *reinject);

/* For when the interface's mode has changed. Another thread may be writing. */
void reinject_adapt(struct reinject *reinject, const struct generation *gen,
		    const struct iface *iface);

bool reinject_write(struct reinject *reinject, const void *frame, __u32 length);
