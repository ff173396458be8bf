#include "kernel/tcp/divert.h"

#include <bpf/bpf.h>

#include "base/util.h"

/* Longer than a packet takes from XDP to tc, and more packets than can be on that way. */
#define STEER_NS (50 * NS_PER_MS)
#define STEER_BACKLOG 256
#define MEMORY_NS (60 * NS_PER_S)

int divert_enrol(const struct generation *gen, int index, int listener, struct error *err)
{
	__u32 key = index + 1;
	int ret = 0;

	if (gen->maps[MAP_DIVERT_LISTENERS] >= 0)
		ret = bpf_map_update_elem(gen->maps[MAP_DIVERT_LISTENERS], &key,
					  &(__u64){ listener }, BPF_ANY)
			      ?: bpf_map_update_elem(gen->maps[MAP_DIVERTERS], &listener, &key,
						     BPF_ANY);
	return ret ? error_system(err, ret, "cannot hand its listener to the program") : 0;
}

bool divert_misses_filter(const struct generation *gen)
{
	__u64 unsteered = gen->sync_state->unsteered, diverted_ns = gen->sync_state->diverted_ns;
	__u64 age_ns = time_ns(CLOCK_MONOTONIC) - diverted_ns;

	return gen->maps[MAP_DIVERSIONS] >= 0 && unsteered && age_ns < MEMORY_NS &&
	       (age_ns > STEER_NS || unsteered > STEER_BACKLOG);
}

bool divert_loses_to_nat(const struct generation *gen)
{
	__u64 stolen_ns = gen->sync_state->stolen_ns;

	return gen->maps[MAP_DIVERSIONS] >= 0 && stolen_ns &&
	       stolen_ns + MEMORY_NS > time_ns(CLOCK_MONOTONIC);
}
