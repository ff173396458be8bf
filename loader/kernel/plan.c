#include "kernel/plan.h"

#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "maps/table.h"

/* Few honest sources fragment, and a heavy one stays however many others come. */
#define FRAGMENT_SOURCES 8192

int plan_ancestor(const struct generation *gen, const struct policy *policy, int index)
{
	struct error ignored;
	int found;

	if (!gen)
		return -1;
	if (index == policy->limit_count)
		return policy_is_guarded(gen->policy) ? gen->policy->limit_count : -1;
	found = policy_find_limit(gen->policy, policy->limits[index].name, &ignored);
	return found < 0 ? -1 : found;
}

static __u32 table_sets(const struct policy *policy, int index)
{
	__u64 sources = index == policy->limit_count ? FRAGMENT_SOURCES : policy->max_sources;

	return howmany(sources * SLOTS_PER_SOURCE, SET_SLOTS);
}

/* Whether the words in one limit's table mean the same to the other. */
static bool same_buckets(const struct limit *a, const struct limit *b)
{
	return clock_shift(a->count) == clock_shift(b->count);
}

static __u64 berths_of(const struct generation *gen)
{
	__u64 taken = 0;

	for (int i = 0; gen && i < gen->policy->limit_count; i++)
		taken |= 1ULL << gen->manifest->limits[i].berth;
	return taken;
}

static void plan_limits(const struct blueprint *blueprint, struct plan *plan)
{
	const struct generation *running = blueprint->running;
	const struct policy *policy = blueprint->policy;
	__u64 taken = berths_of(running);

	for (int i = 0; i < stack_size(policy); i++) {
		struct manifest_limit *planned = &plan->manifest->limits[i];
		const struct limit *limit = stack_limit(policy, i);
		int old = plan_ancestor(running, policy, i);

		planned->sets = table_sets(policy, i);
		plan->limits[i].ancestor = old;
		plan->limits[i].entries = planned->sets;
		if (old >= 0) {
			planned->berth = running->manifest->limits[old].berth;
			plan->limits[i].keeps_table =
				running->manifest->limits[old].sets == planned->sets &&
				same_buckets(limit, stack_limit(running->policy, old));
		} else if (i == policy->limit_count) {
			planned->berth = FRAGMENT_BERTH;
		} else {
			planned->berth = __builtin_ctzll(~taken);
			taken |= 1ULL << planned->berth;
		}
	}
}

void plan_make(const struct blueprint *blueprint, struct plan *plan)
{
	const struct link *link = blueprint->link;
	char *text = must(policy_format(blueprint->policy));
	struct manifest *manifest;

	*plan = (struct plan){ .manifest_bytes = sizeof(*manifest) + strlen(text) + 1 };
	manifest = plan->manifest = must(calloc(1, plan->manifest_bytes));
	*manifest = (struct manifest){
		.layout = LAYOUT_VERSION,
		.version = VERSION,
		.netns_cookie = link ? link->netns_cookie : 0,
		.ifindex = link ? link->ifindex : 0,
		.frame_bytes = link ? link->frame_bytes : DEFAULT_FRAME_BYTES,
	};
	memcpy(manifest->policy, text, strlen(text) + 1);
	free(text);

	if (blueprint->running) {
		manifest->generation = blueprint->running->manifest->generation + 1;
		manifest->secret = blueprint->running->manifest->secret;
	} else {
		randombytes_buf(&manifest->secret, sizeof(manifest->secret));
	}
	plan_limits(blueprint, plan);
}
