/* A policy to the program's load-time constants. */
#include <string.h>

#include "base/util.h"
#include "kernel/load/plan.h"
#include "policy/protocol.h"

#define MIN_SAMPLES_PER_TICK 8
/* In comparisons. These keep the largest policy within the reach of a jump, and of the verifier. */
#define MAX_UNROLLED_MATCH 24
#define MAX_UNROLLED_POLICY 400
/* A larger table is taken not to stay in cache. */
#define CACHED_TABLE_BYTES (256 << 10)
#define FEATURES_WITH_TUPLES                                                             \
	(FEATURE_RESET | FEATURE_DIVERT | FEATURE_OPEN | FEATURE_KNOWN | FEATURE_TRUST | \
	 FEATURE_QUIC)

#ifdef __x86_64__
#define TOTAL_STORE_ORDER true
#else
#define TOTAL_STORE_ORDER false
#endif

struct compiler {
	struct config *config;
	__u16 ports_used;
	__u16 destinations_used;
	int unrolled;
};

static struct run compile_ports(struct compiler *compiler, const struct ports *ports)
{
	struct run run = { compiler->ports_used, ports->count };

	memcpy(&compiler->config->ports[run.first], ports->ranges,
	       ports->count * sizeof(*ports->ranges));
	compiler->ports_used += ports->count;
	return run;
}

static struct run compile_destinations(struct compiler *compiler, const struct match *match)
{
	struct run run = { compiler->destinations_used, match->destination_count };

	for (const struct prefix *it = match->destinations; it < match->destinations + run.count;
	     it++)
		compiler->config->destinations[compiler->destinations_used++] =
			(struct destination){ it->address, address_mask(it->length), it->ipv6 };
	return run;
}

static void compile_match(struct compiler *compiler, const struct match *match,
			  struct match_config *out)
{
	int comparisons;

	out->any_protocol = !match_protocols(match, out->protocols);
	out->ports = compile_ports(compiler, &match->ports);
	out->source_ports = compile_ports(compiler, &match->source_ports);
	out->destinations = compile_destinations(compiler, match);
	out->except = match->except;
	out->groups = match_groups(match);
	if (match->ports.count || match->source_ports.count)
		out->flags |= PKT_F_PORTS;
	comparisons = 2 * !out->any_protocol + out->ports.count + out->source_ports.count +
		      4 * out->destinations.count;
	out->unrolled =
		comparisons <= MIN(MAX_UNROLLED_MATCH, MAX_UNROLLED_POLICY - compiler->unrolled);
	compiler->unrolled += out->unrolled ? comparisons : 0;
}

static bool asks_for_known(const struct limit *limit)
{
	for (int i = 0; i < limit->nr_classes; i++) {
		const struct match *match = &limit->classes[i].match;

		if ((match_groups(match) | match->except) >> GROUP_KNOWN)
			return true;
	}
	return false;
}

/* With no default, so that a new action fails to build until it is here. */
static __u32 feature_of_action(enum action action)
{
	switch (action) {
	case ACTION_DROP:
		break;
	case ACTION_RESET:
		return FEATURE_RESET;
	case ACTION_REDIRECT:
		return FEATURE_REDIRECT;
	case ACTION_DIVERT:
		return FEATURE_DIVERT;
	}
	return 0;
}

static __u32 features_of(const struct limit *limit)
{
	bool has_udp = match_has_protocol(&limit->classes[0].match, IPPROTO_UDP);
	bool verifies = limit->penalty.after && !limit->penalty.trust_any;
	__u32 features = feature_of_action(limit->action);

	for (int i = 0; i < limit->nr_classes; i++)
		features |= limit->classes[i].match.destination_count ? FEATURE_DESTINATIONS : 0;
	features |= limit->per == PER_DESTINATION ? FEATURE_DESTINATIONS : 0;
	features |= limit->count == COUNT_CONNECTIONS && has_udp ? FEATURE_QUIC : 0;
	features |= limit->count == COUNT_REQUESTS ? FEATURE_REQUESTS : 0;
	features |= limit->has_shares ? FEATURE_SHARES : 0;
	features |= limit->slices ? FEATURE_WINDOWS : 0;
	features |= limit->clustered ? FEATURE_CLUSTER : 0;
	features |= limit->queue ? FEATURE_QUEUES : 0;
	features |= limit->penalty.after ? FEATURE_PENALTIES : 0;
	features |= limit->count == COUNT_OPEN_CONNECTIONS ? FEATURE_OPEN : 0;
	features |= asks_for_known(limit) ? FEATURE_KNOWN : 0;
	features |= verifies ? FEATURE_TRUST : 0;
	features |= verifies && !limit_counts_handshakes(limit) ? FEATURE_TRUST_SEGMENTS : 0;
	return features;
}

__u32 policy_features(const struct policy *policy)
{
	__u32 features = policy->group_count ? FEATURE_GROUPS : 0;

	features |= nr_limits(policy) > DIRECT_LIMITS ? FEATURE_LATER_LIMITS : 0;
	features |= policy->cluster.name[0] ? FEATURE_REPLICA : 0;
	for (int i = 0; i < policy->limit_count; i++)
		features |= features_of(&policy->limits[i]);
	return features;
}

static void compile_limit(struct compiler *compiler, const struct limit *limit,
			  const struct manifest *manifest, int index)
{
	const struct manifest_limit *planned = &manifest->limits[index];
	struct limit_config *out = &compiler->config->limits[index];
	struct match_config *match = &out->classes[0].match;

	*out = (struct limit_config){
		.masks = { address_mask(limit->prefix_length[0]),
			   address_mask(limit->prefix_length[1]) },
		.sets = planned->sets,
		.limit_id = planned->limit_id,
		.largest_cost = limit->count == COUNT_BYTES ? manifest->frame_bytes : 1,
		.clustered = limit->clustered,
		.serial = planned->serial,
		.divert_port = limit->divert_port,
		.queue = limit->queue,
		.max_wait_ms = limit->max_wait_ms,
		.displaces = limit->overflow == OVERFLOW_OLDEST,
		.nr_classes = limit->nr_classes,
		.count = limit->count,
		.per = limit->per,
		.observe = limit->observe || compiler->config->observe,
		.has_shares = limit->has_shares,
		.slices = limit->slices,
		.action = limit->action,
		.group_count = limit->classes[0].match.group_count,
		.penalty = { limit->penalty.within_ms, limit->penalty.for_ms, limit->penalty.after,
			     limit->penalty.after && !limit->penalty.trust_any },
	};
	memcpy(out->groups, limit->classes[0].match.groups, sizeof(out->groups));
	for (int i = 0; i < limit->nr_classes; i++) {
		compile_match(compiler, &limit->classes[i].match, &out->classes[i].match);
		out->classes[i].period_ms = limit->classes[i].rate.period_ms;
		out->classes[i].class_id = planned->class_ids[i];
	}
	if (limit_counts_handshakes(limit))
		match->flags |= PKT_F_OPENS;
	if (limit->count == COUNT_OPEN_CONNECTIONS) {
		match->any_protocol = false;
		memset(match->protocols, 0, sizeof(match->protocols));
		protocols_add(match->protocols, IPPROTO_TCP);
	}
	if (limit->count == COUNT_REQUESTS)
		match->flags |= PKT_F_REQUEST;
	if (planned->limit_id == FRAGMENT_LIMIT_ID) {
		out->observe = compiler->config->guards_observe;
	} else {
		compiler->config->required_flags &= match->flags;
	}
	if (asks_for_known(limit))
		compiler->config->known_flags &= match->flags;
}

static bool only_observes(const struct policy *policy)
{
	bool enforces = policy->deny || (!policy->limit_count && policy_sets_fragments(policy));

	for (int i = 0; i < policy->limit_count; i++)
		enforces |= !policy->limits[i].observe;
	return policy->observe || !enforces;
}

/* Limits with the same match and count match the same packets. */
static void share_matches(const struct policy *policy, struct config *config)
{
	for (int i = 0; i < config->nr_limits; i++) {
		const struct match_config *match = &config->limits[i].classes[0].match;
		int first = i < config->limit_count ? 0 : i;

		while (!match_equals(&limit_at(policy, first)->classes[0].match,
				     &limit_at(policy, i)->classes[0].match) ||
		       config->limits[first].classes[0].match.flags != match->flags ||
		       memcmp(config->limits[first].classes[0].match.protocols, match->protocols,
			      sizeof(match->protocols)) != 0)
			first++;
		config->limits[i].same_match = first;
	}
}

static bool misses_cache(const struct limit_config *limit)
{
	return limit->per <= PER_DESTINATION &&
	       limit->sets * sizeof(struct set) > CACHED_TABLE_BYTES;
}

static bool may_both_match(const struct match_config *a, const struct match_config *b)
{
	bool shared = a->any_protocol || b->any_protocol;

	for (size_t i = 0; i < ARRAY_SIZE(a->protocols); i++)
		shared |= !!(a->protocols[i] & b->protocols[i]);
	return shared;
}

/* Fetching ahead pays only where one packet has several misses to overlap. */
static void plan_prefetch(struct config *config)
{
	struct limit_config *first = config->limits, *end = first + config->limit_count;

	config->nr_early = config->nr_limits;
	for (struct limit_config *a = first; a < end; a++) {
		for (struct limit_config *b = a + 1; b < end; b++) {
			if (!misses_cache(a) || !misses_cache(b) ||
			    !may_both_match(&a->classes[0].match, &b->classes[0].match))
				continue;
			a->prefetched = b->prefetched = true;
			config->nr_early = MIN(config->nr_early, a - first);
		}
	}
}

static __u64 kernel_tick_ns(void)
{
	struct timespec tick;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return tick.tv_nsec;
}

/* None on the exact clock of a replay, which has no use for them. */
static __u32 samples_per_tick(__u64 tick_ns)
{
	__u64 all = SAMPLES_PER_S * tick_ns / NS_PER_S;

	return all ? MAX(all / sysconf(_SC_NPROCESSORS_ONLN), MIN_SAMPLES_PER_TICK) : 0;
}

void config_compile(const struct load_opts *opts, const struct manifest *manifest,
		    struct config *config)
{
	const struct policy *policy = opts->policy;
	struct compiler compiler = { .config = config };

	config->secret = manifest->secret;
	config->tick_ns = opts->simulated_tick_ns ?: kernel_tick_ns();
	config->samples_per_tick = samples_per_tick(config->tick_ns);
	config->simulated = !!opts->simulated_tick_ns;
	config->generation = manifest->generation;
	config->limit_count = policy->limit_count;
	config->nr_limits = nr_limits(policy);
	config->wall_offset_ns = manifest->wall_offset_ns;
	config->has_deadline = !!opts->deadline_ns;
	config->weak_memory = opts->weak_memory || !TOTAL_STORE_ORDER;
	config->chained = opts->chained;
	config->features = policy_features(policy) | (opts->finds_quic ? FEATURE_QUIC : 0);
	if (config->features & FEATURES_WITH_TUPLES)
		config->features |= FEATURE_DESTINATIONS;
	config->ifindex = manifest->ifindex;
	config->netns_cookie = manifest->netns_cookie;
	config->known_flags = config->required_flags = ~0;
	config->group_tags[GROUP_KNOWN] = group_tag(policy->groups[GROUP_KNOWN].name);
	config->allow = policy->allow;
	config->deny = policy->deny;
	config->group_count = policy->group_count;
	for (int i = 0; i < policy->group_count; i++)
		config->group_tags[i] = group_tag(policy->groups[i].name);
	config->drop_unparsed = policy_is_guarded(policy);
	config->observe = policy->observe;
	config->guards_observe = only_observes(policy);
	for (int i = 0; i < nr_limits(policy); i++)
		compile_limit(&compiler, limit_at(policy, i), manifest, i);
	share_matches(policy, config);
	plan_prefetch(config);
}
