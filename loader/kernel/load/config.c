/* A policy to the program's load-time constants. */
#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/attach/driver.h"
#include "kernel/load/internal.h"
#include "kernel/load/match.h"
#include "policy/protocol.h"

#define MIN_SAMPLES_PER_TICK 8
/*
 * For each CPU. The stack cannot take many more packets than the first even to discard them, and
 * more than the second would push each other's marks out before any SYN is sent again.
 */
#define SOCKET_CHECKS_PER_S 250000
#define RESENDS_PER_S 500000
#define SWAMPING_PER_S 2000000
/* Beyond these, a copy of the code for each shape of packet makes too long a program. */
#define MAX_SHAPED_LIMITS 7
#define MAX_SHAPED_CLASSES 11
#define MAX_SHAPED_PENALTIES 3
/* In comparisons. These keep the largest policy within the verifier's budget. */
#define MAX_UNROLLED_MATCH 24
#define MAX_UNROLLED_POLICY 400
/* A larger table is taken not to stay in cache. */
#define CACHED_TABLE_BYTES (256 << 10)
#define FEATURES_WITH_TUPLES                                                             \
	(FEATURE_RESET | FEATURE_DIVERT | FEATURE_OPEN | FEATURE_KNOWN | FEATURE_TRUST | \
	 FEATURE_QUIC | FEATURE_FLOWS | FEATURE_VERIFY_DNS)
#define FEATURES_WITH_SEGMENTS \
	(FEATURE_FLOWS | FEATURE_RESET | FEATURE_DIVERT | FEATURES_WITH_SOCKETS)
/* So many times a second, the CPUs come for more of `answers`. */
#define ANSWER_BATCHES 4096

#ifdef __x86_64__
#define TOTAL_STORE_ORDER true
#else
#define TOTAL_STORE_ORDER false
#endif

struct compiler {
	struct config *config;
	struct match_store store;
	int unrolled;
};

static void compile_match(struct compiler *compiler, const struct match *match,
			  struct match_config *out)
{
	int comparisons;

	match_compile(&compiler->store, match, out);
	compiler->config->payload_bytes = MAX(compiler->config->payload_bytes, out->payload_end);
	comparisons = 2 * !out->any_protocol + out->ports.run.count + out->source_ports.run.count +
		      out->lengths.run.count + out->ttls.run.count + !!out->tcp_flags_mask +
		      4 * (out->sources.count + out->destinations.count + !!out->payload_end);
	out->unrolled =
		comparisons <= MIN(MAX_UNROLLED_MATCH, MAX_UNROLLED_POLICY - compiler->unrolled);
	compiler->unrolled += out->unrolled ? comparisons : 0;
}

/* The flows of @protocol that any match asks about, or that a limit verifies. */
static struct tracking compile_tracking(struct compiler *compiler, const struct policy *policy,
					__u8 protocol)
{
	struct tracking tracking = {};
	struct ports ports = {};
	struct error ignored;
	bool all = false;

	for (const struct limit *limit = policy->limits;
	     limit < policy->limits + policy->limit_count; limit++) {
		const struct match *own = &limit->classes[0].match;
		bool asks = limit_asks_for_flows(limit) ||
			    (limit->action == ACTION_VERIFY && protocol == IPPROTO_TCP);

		if (!asks || !match_has_protocol(own, protocol))
			continue;
		tracking.on = true;
		all |= !own->ports.count;
		for (int i = 0; i < own->ports.count; i++)
			all |= !!ports_insert(&ports, own->ports.ranges[i], &ignored);
	}
	if (!all && compiler->store.ranges_used + ports.count <= RANGE_POOL)
		tracking.ports = ranges_compile(&compiler->store, &ports);
	return tracking;
}

static bool matches_other_protocols(const struct match *match)
{
	for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
		if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP &&
		    match_has_protocol(match, protocol))
			return true;
	return false;
}

static bool asks_where_syns_go(const struct limit *limit)
{
	bool asks = false;

	for (int i = 0; i < limit->nr_classes; i++)
		asks |= limit->classes[i].match.listening != CONDITION_ANY;
	return asks && match_has_protocol(&limit->classes[0].match, IPPROTO_TCP);
}

static bool asks_if_udp_is_established(const struct limit *limit)
{
	bool asks = false;

	for (int i = 0; i < limit->nr_classes; i++)
		asks |= limit->classes[i].match.established != CONDITION_ANY;
	return asks && match_has_protocol(&limit->classes[0].match, IPPROTO_UDP);
}

static void compile_tracked(struct compiler *compiler, const struct policy *policy)
{
	struct config *config = compiler->config;

	config->tracked_tcp = compile_tracking(compiler, policy, IPPROTO_TCP);
	config->tracked_udp = config->asked_udp = compile_tracking(compiler, policy, IPPROTO_UDP);
	for (const struct limit *limit = policy->limits;
	     limit < policy->limits + policy->limit_count; limit++) {
		config->tracked_others.on |= limit_asks_for_flows(limit) &&
					     matches_other_protocols(&limit->classes[0].match);
		config->asks_where_syns_go |= asks_where_syns_go(limit);
		config->asks_if_udp_is_established |= asks_if_udp_is_established(limit);
	}
	if (policy->adaptive.on)
		config->tracked_tcp = config->tracked_udp = config->tracked_others =
			(struct tracking){ .on = true };
}

/* Credit would let fragments around a limit on bytes, or a rate that the policy sets for them. */
static bool credits_fragments(const struct policy *policy)
{
	for (int i = 0; i < policy->limit_count; i++)
		if (policy->limits[i].count == COUNT_BYTES)
			return false;
	return policy_is_guarded(policy) && !policy_sets_fragments(policy);
}

static void compile_flows(struct compiler *compiler, const struct policy *policy)
{
	struct config *config = compiler->config;
	__u8 seed[randombytes_SEEDBYTES];

	crypto_generichash(seed, sizeof(seed), (const __u8 *)&config->secret,
			   sizeof(config->secret), NULL, 0);
	randombytes_buf_deterministic(&config->flow_secret, sizeof(config->flow_secret), seed);
	config->flow_sets = flow_sets(policy);
	compile_tracked(compiler, policy);
	config->answer_batch = MAX(policy->answers_per_s / ANSWER_BATCHES, 1);
	config->answer_batches_per_s = policy->answers_per_s / config->answer_batch;
	config->proof_limit = NO_LIMIT;
	for (int i = policy->limit_count - 1; i >= 0; i--)
		if (policy->limits[i].action == ACTION_VERIFY)
			config->proof_limit = i;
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
		.at = limit->at,
		.group_count = limit->classes[0].match.group_count,
		.penalty = { limit->penalty.within_ms, limit->penalty.for_ms, limit->penalty.after,
			     limit_verifies_penalty(limit) },
	};
	memcpy(out->groups, limit->classes[0].match.groups, sizeof(out->groups));
	for (int i = 0; i < limit->nr_classes; i++) {
		compile_match(compiler, &limit->classes[i].match, &out->classes[i].match);
		out->classes[i].period_ms = limit->classes[i].rate.period_ms;
		out->classes[i].class_id = planned->class_ids[i];
	}
	if (limit->at == AT_GATE)
		return;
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
	if (limit_asks_for_known(limit))
		compiler->config->known_flags &= match->flags;
}

static bool only_observes(const struct policy *policy)
{
	bool enforces = policy->deny || (!policy->limit_count && policy_sets_fragments(policy));

	for (int i = 0; i < policy->limit_count; i++)
		enforces |= !policy->limits[i].observe;
	return policy->observe || !enforces;
}

/* The limits that are prefetched are selected ahead of the others among them. */
static bool is_selected_by(const struct config *config, int earlier, int later)
{
	return earlier < config->first_prefetched || config->limits[earlier].prefetched ||
	       !config->limits[later].prefetched;
}

/* Limits with the same match and count match the same packets. */
static void share_matches(const struct policy *policy, struct config *config)
{
	for (int i = 0; i < config->nr_limits; i++) {
		const struct match_config *match = &config->limits[i].classes[0].match;
		int first = i < config->limit_count && config->limits[i].at == AT_DRIVER ? 0 : i;

		while (config->limits[first].at != config->limits[i].at ||
		       !is_selected_by(config, first, i) ||
		       !match_equals(&limit_at(policy, first)->classes[0].match,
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
	return limit->at == AT_DRIVER && limit->per <= PER_DESTINATION &&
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

	config->first_prefetched = config->nr_limits;
	for (struct limit_config *a = first; a < end; a++) {
		for (struct limit_config *b = a + 1; b < end; b++) {
			if (!misses_cache(a) || !misses_cache(b) ||
			    !may_both_match(&a->classes[0].match, &b->classes[0].match))
				continue;
			a->prefetched = b->prefetched = true;
			config->first_prefetched = MIN(config->first_prefetched, a - first);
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

static void compile_ingresses(const struct manifest *manifest, struct config *config)
{
	__u32 ifindexes[MAX_INGRESSES];
	int joined = 0;

	for (int place = 0; place < MAX_IFACES; place++)
		joined += !!manifest->ifaces[place].name[0];
	for (__u32 place = 0; joined > 1 && place < MAX_IFACES; place++) {
		const struct manifest_iface *iface = &manifest->ifaces[place];
		int count = !!iface->ifindex;

		ifindexes[0] = iface->ifindex;
		if (count && !strcmp(driver_of(iface->name).name, "bonding"))
			count +=
				driver_list_ports(iface->ifindex, ifindexes + 1, MAX_INGRESSES - 1);
		for (int i = 0; i < count && config->ingress_count < MAX_INGRESSES; i++)
			config->ingresses[config->ingress_count++] =
				(struct ingress){ ifindexes[i], place };
	}
}

static void note_if_raw_ip(const struct iface *iface, struct config *config)
{
	if (iface->framing == FRAMING_RAW_IP)
		config->raw_ip_ifindexes[config->raw_ip_count++] = iface->ifindex;
}

static void compile_framings(const struct load_opts *opts, struct config *config)
{
	note_if_raw_ip(opts->iface, config);
	if (!opts->joined)
		return;
	for_each_joined(place, opts->joined)
		if (opts->joined->states[place] != JOIN_LOST)
			note_if_raw_ip(&opts->joined->ifaces[place], config);
}

static bool is_short_enough_to_copy(const struct policy *policy)
{
	int limits = 0, classes = 0, penalties = 0;

	for (int i = 0; i < policy->limit_count; i++) {
		if (policy->limits[i].at != AT_DRIVER)
			continue;
		limits++;
		classes += policy->limits[i].nr_classes;
		penalties += !!policy->limits[i].penalty.after;
	}
	return limits <= MAX_SHAPED_LIMITS && classes <= MAX_SHAPED_CLASSES &&
	       penalties <= MAX_SHAPED_PENALTIES;
}

static __u32 program_features(const struct load_opts *opts)
{
	__u32 features = policy_features(opts->policy);

	if (opts->finds_quic)
		features |= FEATURE_QUIC;
	if (features & FEATURES_WITH_TUPLES)
		features |= FEATURE_DESTINATIONS;
	if (features & FEATURES_WITH_SEGMENTS)
		features |= FEATURE_HEADERS;
	/* A kernel that lacks this setting lacks the helpers too. */
	if (features & FEATURE_VERIFY_TCP && !access("/proc/sys/net/ipv4/tcp_syncookies", F_OK))
		features |= FEATURE_COOKIES;
	return features;
}

void config_compile(const struct load_opts *opts, const struct manifest *manifest,
		    struct config *config)
{
	const struct policy *policy = opts->policy;
	struct compiler compiler = { config, { config->ranges, config->prefixes } };

	config->secret = manifest->secret;
	config->tick_ns = opts->simulated_tick_ns ?: kernel_tick_ns();
	config->samples_per_tick = opts->sampling ? 0 : samples_per_tick(config->tick_ns);
	config->socket_checks_per_tick = howmany(SOCKET_CHECKS_PER_S * config->tick_ns, NS_PER_S);
	config->resends_per_tick = howmany(RESENDS_PER_S * config->tick_ns, NS_PER_S);
	config->swamping_per_tick = SWAMPING_PER_S * config->tick_ns / NS_PER_S;
	config->simulated = !!opts->simulated_tick_ns;
	config->samples_all = opts->sampling == SAMPLE_ALL;
	config->generation = manifest->generation;
	config->limit_count = policy->limit_count;
	config->nr_limits = nr_limits(policy);
	config->wall_offset_ns = manifest->wall_offset_ns;
	config->has_deadline = !!opts->deadline_ns;
	config->weak_memory = opts->weak_memory || !TOTAL_STORE_ORDER;
	config->chained = opts->chained;
	config->features = program_features(opts);
	config->ifindex = manifest->ifindex;
	config->netns_cookie = manifest->netns_cookie;
	config->known_flags = config->required_flags = ~0;
	config->group_tags[GROUP_KNOWN] = group_tag(policy->groups[GROUP_KNOWN].name);
	config->allow = policy->allow;
	config->deny = policy->deny;
	config->group_count = policy->group_count;
	for (int i = 0; i < policy->group_count; i++) {
		config->group_tags[i] = group_tag(policy->groups[i].name);
		config->trie_groups |= (__u32)policy->groups[i].map << i;
	}
	if (opts->iface) {
		compile_ingresses(manifest, config);
		compile_framings(opts, config);
	}
	config->drop_unparsed = policy_is_guarded(policy);
	config->credits_fragments = credits_fragments(policy);
	config->observe = policy->observe;
	config->guards_observe = only_observes(policy);
	for (int i = 0; i < nr_limits(policy); i++)
		compile_limit(&compiler, limit_at(policy, i), manifest, i);
	for (const struct port_range *it = policy->gate.ports.ranges;
	     it < policy->gate.ports.ranges + policy->gate.ports.count; it++)
		for (int port = it->first; port <= it->last; port++)
			config->site_ports[config->site_port_count++] = port;
	compile_flows(&compiler, policy);
	plan_prefetch(config);
	share_matches(policy, config);
	config->has_shapes =
		is_short_enough_to_copy(policy) && compiler.unrolled <= MAX_UNROLLED_POLICY / 2;
}
