/*
 * One CPU's state, a part for each stage. A stage is given its own part and the packet.
 *
 * It is in a map, not on the stack, because the verifier does not track the contents of a map:
 * paths that differ only in what they wrote here merge, so a policy's cost to verify is the sum of
 * its limits' and not their product.
 */
#pragma once

#include "bpf/action/verify.h"
#include "bpf/limit/live.h"
#include "bpf/stats/sampler.h"
#include "bpf/stats/samples.h"
#include "maps/manifest.h"

struct scratch {
	struct sampler sampler;
	struct live_summary live;
	struct strangers strangers;
	struct prover prover;
	struct answer_budget answers;
	__u64 swept_tick; /* when preexisting_sweep() last ran */
	struct limiter limiter;
	struct sample_draft draft;
	struct frame_copy copy;
};

_Static_assert(sizeof(struct scratch) <= 32768, "too large for a per-CPU map");

/* One program can interrupt another, so each has its own. The key is an enum scratch_owner. */
ARRAY(scratches, PERCPU_ARRAY, struct scratch, SIZED_AT_LOAD, 0);

static __always_inline struct limiter *limiter_of(enum scratch_owner owner)
{
	struct scratch *scratch = array_lookup(&scratches, owner);

	if (!scratch)
		return NULL;
	/* Or the compiler may add the offset before the test, which the verifier forbids. */
	return &opaque(scratch)->limiter;
}
