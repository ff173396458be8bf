/* The shipped program on a clock that the caller sets, attached to nothing. */
#pragma once

#include "kernel/generation.h"

struct simulator {
	struct generation *gen;
	struct simulation *world; /* shared with the program; world->now_ns must not be 0 */
};

/*
 * opts.simulated_tick_ns must be set. If @sim already runs a policy, the new one takes
 * over its state and its time, as it would on an interface.
 */
int simulator_load(struct simulator *sim, struct load_opts opts, struct error *err);
void simulator_close(struct simulator *sim);

/* Returns the XDP verdict, or a negative errno. @out, if given, gets the frame as it left. */
int simulator_run(const struct simulator *sim, const void *frame, __u32 len, void *out);
/* The same, for a frame of recorded traffic, which is believed to come from its source. */
int simulator_replay(const struct simulator *sim, __u64 now_ns, const void *frame, __u32 len,
		     struct pkt_event *seen, const struct queue_meta **meta);
/* A recorded frame that this side sent. */
int simulator_replay_sent(const struct simulator *sim, __u64 now_ns, const void *frame, __u32 len);
