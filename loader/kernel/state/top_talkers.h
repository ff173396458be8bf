/*
 * The heaviest sources, and a sample of refusals. Reading changes nothing, so readers may be
 * many.
 */
#pragma once

#include "kernel/generation.h"
#include "maps/top_talkers.h"

struct top_talker {
	struct prefix source;
	__u64 score; /* roughly, the packets of the last few seconds */
	/* The counts start over if it loses its place, and since_ns tells when. */
	__u64 since_ns;
	__u64 passed, refused, bytes;
	struct talker_port ports[TALKER_PORTS]; /* the most hit first; unused ones have no votes */
};

/* Fills @talkers with up to @room, the heaviest first. Returns how many. */
size_t top_talkers_read(const struct generation *gen, struct top_talker *talkers, size_t room);

/*
 * Copies out the sampled refusals from number *next on, and moves *next past them. Returns how
 * many, and adds those that have been overwritten to *dropped. Start *next at refusals_taken().
 */
size_t refusals_read(const struct generation *gen, __u64 *next,
		     struct pkt_event refusals[REFUSAL_RING], __u64 *dropped);
__u64 refusals_taken(const struct generation *gen);
