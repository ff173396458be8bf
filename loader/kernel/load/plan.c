/* What a new generation takes over from the running one, and where it puts the rest. */
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/load/internal.h"
#include "maps/window.h"
#include "policy/protocol.h"

/* Few honest sources fragment or ping, and a heavy one stays however many others come. */
#define FRAGMENT_SOURCES 8192
#define PINGING_SOURCES 16384
/* For a bucket per group, or one for all: so roomy that no set is ever full. */
#define FEW_SOURCES 8192

/*
 * With no max-sources a table has at most this size, which a server's last cache can hold, and this
 * part of the machine's memory.
 */
#define DEFAULT_TABLE_BYTES (4 << 20)
#define MEMORY_PER_TABLE 128
/* These take so many tables' worth. A flow or a sliding window holds its slot for much longer. */
#define TABLES_FOR_FLOWS 2
#define TABLES_FOR_SLIDING_WINDOW 6

static __u64 memory_bytes(void)
{
	return (__u64)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

static __u32 default_sets(void)
{
	return MIN(DEFAULT_TABLE_BYTES, memory_bytes() / MEMORY_PER_TABLE) / sizeof(struct set);
}

static __u32 sets_for(__u64 sources)
{
	return howmany(sources * SLOTS_PER_SOURCE, SET_SLOTS);
}

static bool matches_only_icmp(const struct match *match)
{
	for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
		if (protocol != IPPROTO_ICMP && protocol != IPPROTO_ICMPV6 &&
		    match_has_protocol(match, protocol))
			return false;
	return true;
}

static __u32 table_sets(const struct policy *policy, int index)
{
	const struct limit *limit = limit_at(policy, index);
	__u64 set_bytes = sizeof(struct set) + SET_SLOTS * limit->slices * sizeof(__u64);

	if (index == policy->limit_count)
		return sets_for(FRAGMENT_SOURCES);
	if (limit->per == PER_GROUP || limit->per == PER_ALL)
		return sets_for(FEW_SOURCES);
	if (policy->max_sources)
		return sets_for(policy->max_sources);
	if (matches_only_icmp(&limit->classes[0].match))
		return sets_for(PINGING_SOURCES);
	if (limit->slices < 2)
		return default_sets();
	return MIN(default_sets(),
		   TABLES_FOR_SLIDING_WINDOW * sizeof(struct set) * default_sets() / set_bytes);
}

__u32 flow_sets(const struct policy *policy)
{
	__u32 sets = TABLES_FOR_FLOWS * default_sets();

	if (policy->max_sources)
		sets = sets_for(policy->max_sources);
	return roundup(MAX(sets, MIN_FLOW_SETS), SUMMARIES_PER_ENTRY);
}

static __u32 table_entries(const struct limit *limit, __u32 sets)
{
	if (limit->slices < 2)
		return sets;
	return howmany(window_ring(sets, sets, 0, limit->slices), CELLS_PER_ENTRY);
}

/* Whether the words in one limit's table mean the same to the other. */
static bool same_buckets(const struct limit *a, const struct limit *b)
{
	return clock_shift(a->count) == clock_shift(b->count) && a->per == b->per &&
	       a->at == b->at &&
	       (a->count == COUNT_OPEN_CONNECTIONS) == (b->count == COUNT_OPEN_CONNECTIONS) &&
	       !memcmp(a->prefix_length, b->prefix_length, sizeof(a->prefix_length)) &&
	       a->slices == b->slices &&
	       (!a->slices || a->classes[0].rate.period_ms == b->classes[0].rate.period_ms);
}

/* A tier or a share that keeps its name keeps its class ID, and so its buckets. */
static void plan_class_ids(const struct limit *limit, const struct limit *old, const __u8 *old_ids,
			   __u8 *class_ids)
{
	__u32 kept = 1, former = 1, free;

	for (int was = 1; old && was < old->nr_classes; was++) {
		former |= 1 << old_ids[was];
		for (int cls = 1; cls < limit->nr_classes; cls++) {
			if (strcmp(limit->classes[cls].name, old->classes[was].name) != 0)
				continue;
			class_ids[cls] = old_ids[was];
			kept |= 1 << class_ids[cls];
		}
	}
	for (int cls = 1; cls < limit->nr_classes; cls++) {
		if (class_ids[cls])
			continue;
		/* If there is a choice, not one that the running program still uses. */
		free = ~(kept | former) & ((1 << MAX_CLASSES) - 1);
		class_ids[cls] = __builtin_ctz(free ?: ~kept);
		kept |= 1 << class_ids[cls];
	}
}

static __u64 limit_ids_of(const struct generation *gen)
{
	__u64 taken = 0;

	for (int i = 0; gen && i < gen->policy->limit_count; i++)
		taken |= 1ULL << gen->manifest->limits[i].limit_id;
	return taken;
}

static void plan_limits(const struct load_opts *opts, struct plan *plan)
{
	const struct generation *running = opts->running;
	const struct policy *policy = opts->policy;
	__u64 taken = limit_ids_of(running) | limit_ids_of(opts->fallback);

	for (int i = 0; i < nr_limits(policy); i++) {
		struct manifest_limit *planned = &plan->manifest->limits[i];
		const struct limit *limit = limit_at(policy, i);
		const struct manifest_limit *was;
		int old = running ? generation_find_limit(running, policy, i) : -1;

		planned->sets = table_sets(policy, i);
		planned->serial = randombytes_random() | 1;
		plan->limits[i].kept_table = -1;
		plan->limits[i].entries = table_entries(limit, planned->sets);
		if (opts->iface && limit->action == ACTION_REDIRECT)
			planned->redirect_ifindex = if_nametoindex(limit->redirect);
		if (old < 0) {
			planned->limit_id = i == policy->limit_count ? FRAGMENT_LIMIT_ID
								     : __builtin_ctzll(~taken);
			taken |= 1ULL << planned->limit_id;
			plan_class_ids(limit, NULL, NULL, planned->class_ids);
			continue;
		}
		was = &running->manifest->limits[old];
		planned->limit_id = was->limit_id;
		plan_class_ids(limit, limit_at(running->policy, old), was->class_ids,
			       planned->class_ids);
		if (was->sets == planned->sets &&
		    same_buckets(limit, limit_at(running->policy, old))) {
			plan->limits[i].kept_table = running->tables[old];
			planned->serial = was->serial;
		}
	}
}

static void plan_ifaces(const struct load_opts *opts, struct manifest *manifest)
{
	const struct joined *joined = opts->joined ?: &(struct joined){};

	for (int place = 0; place < MAX_IFACES; place++) {
		const struct iface *iface =
			place == joined->own_place ? opts->iface : &joined->ifaces[place];

		if (place != joined->own_place && !joined->states[place])
			continue;
		memcpy(manifest->ifaces[place].name, iface->name, IF_NAMESIZE);
		if (joined->states[place] != JOIN_LOST)
			manifest->ifaces[place].ifindex = iface->ifindex;
		manifest->frame_bytes = MAX(manifest->frame_bytes, iface->frame_bytes);
	}
}

void plan_make(const struct load_opts *opts, struct plan *plan)
{
	const struct iface *iface = opts->iface;
	char *text = policy_format_stored(opts->policy);
	struct manifest *manifest;

	*plan = (struct plan){ .manifest_bytes = sizeof(*manifest) + strlen(text) + 1 };
	manifest = plan->manifest = must(calloc(1, plan->manifest_bytes));
	*manifest = (struct manifest){
		.layout = LAYOUT_VERSION,
		.version = VERSION,
		.netns_cookie = iface ? iface->netns_cookie : 0,
		.ifindex = iface ? iface->ifindex : 0,
		.frame_bytes = iface ? iface->frame_bytes : DEFAULT_FRAME_BYTES,
	};
	memcpy(manifest->policy, text, strlen(text) + 1);
	free(text);
	if (iface)
		plan_ifaces(opts, manifest);

	if (opts->running) {
		manifest->generation = opts->running->manifest->generation + 1;
		manifest->secret = opts->running->manifest->secret;
	} else {
		randombytes_buf(&manifest->secret, sizeof(manifest->secret));
	}
	if (!opts->simulated_tick_ns)
		manifest->wall_offset_ns = time_ns(CLOCK_REALTIME) - time_ns(CLOCK_MONOTONIC);
	plan_limits(opts, plan);
}

int plan_check(const struct load_opts *opts, const struct plan *plan, struct error *err)
{
	__u64 bytes = 0, most = memory_bytes() / 2;
	const struct policy *policy = opts->policy;

	for (int i = 0; i < policy->limit_count; i++) {
		const struct limit *limit = &policy->limits[i];

		if (opts->iface && limit->action == ACTION_REDIRECT &&
		    !plan->manifest->limits[i].redirect_ifindex)
			return error_set(err, -ENODEV, "limit %s: no interface %s to redirect to",
					 limit->name, limit->redirect);
		bytes += plan->limits[i].entries * sizeof(struct set);
	}
	if (policy_features(policy) & FEATURE_FLOWS)
		bytes += flow_sets(policy) * sizeof(struct set);
	/* The kernel would try, and kill other processes for it. */
	if (bytes > most)
		return error_set(err, -ENOMEM,
				 "the tables would take %llu MiB, over half of this machine's "
				 "memory; lower max-sources",
				 bytes >> 20);
	return opts->iface ? realtime_check(err) : 0;
}
