/*
 * Putting a frame into the host's stack as if it had just arrived on the interface. AF_XDP cannot,
 * so it is written to a TAP device whose tc program redirects it. The device goes with its
 * descriptor.
 */
#pragma once

#include "kernel/generation.h"

struct inlet {
	int tap;
	struct sync_state *sync_state;
	bool appends_cookies; /* XDP will see the frame again */
	__u64 cookies[256];   /* random, and used from the end */
	size_t nr_cookies;
	__u32 next_slot;
};

int inlet_open(const struct generation *gen, const struct link *link, struct inlet *inlet,
	       struct error *err);
void inlet_close(struct inlet *inlet);

/* For when the link's mode has changed. Another thread may be writing. */
void inlet_adapt(struct inlet *inlet, const struct generation *gen, const struct link *link);

bool inlet_write(struct inlet *inlet, const void *frame, __u32 length);
