/*
 * Putting a frame into the host's stack as if it had just arrived on the interface. AF_XDP cannot,
 * so it is written to a TAP device whose tc program redirects it. The device goes with its
 * descriptor.
 */
#pragma once

#include "kernel/generation.h"

struct inlet {
	int tap;
	__u64 stamp; /* or 0, where XDP will not see the frame again */
};

int inlet_open(const struct generation *gen, const struct link *link, struct inlet *inlet,
	       struct error *err);
void inlet_close(struct inlet *inlet);

/* For when the link's mode has changed. Another thread may be writing. */
void inlet_adapt(struct inlet *inlet, const struct generation *gen, const struct link *link);

bool inlet_write(const struct inlet *inlet, const void *frame, __u32 length);
