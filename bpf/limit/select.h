/* Whether a limit of the policy applies to a packet, and which of its buckets does. */
#pragma once

#include "bpf/limit/limiter.h"
#include "bpf/limit/match.h"

static __always_inline bool is_at(__u64 index, enum venue venue)
{
	return (uses(FEATURE_GATE) ? config.limits[index].at : AT_DRIVER) == venue;
}

/* The keys that a flood's signature is made of. */
static __always_inline bool signature_holds(const volatile struct match_config *match,
					    const struct limiter *limiter)
{
	if (!headers_hold(match, POLICY_POOLS, &limiter->packet))
		return false;
	return !uses(FEATURE_PAYLOAD) || !match->payload_end || is_only_a_tuple(&limiter->packet) ||
	       payload_holds(match, &limiter->payload);
}

static __always_inline const volatile struct match_config *match_at(__u64 index, __u64 class_index)
{
	return &config.limits[bounded(index, LIMIT_COUNT)]
			.classes[bounded(class_index, MAX_CLASSES)]
			.match;
}

/* Two functions, so that the verifier does not try each way of one with each way of the other. */
__noinline int signature_interpret(const struct limiter *limiter, __u64 index, __u64 class_index)
{
	return limiter && signature_holds(match_at(index, class_index), limiter);
}

__noinline int match_interpret(const struct limiter *limiter, __u64 index, __u64 class_index)
{
	return limiter &&
	       basics_hold(match_at(index, class_index), POLICY_POOLS, &limiter->packet) &&
	       (!uses(FEATURE_SOURCES | FEATURE_HEADERS | FEATURE_PAYLOAD) ||
		signature_interpret(limiter, index, class_index));
}

/* @specialised says that the indexes are constants. */
static __always_inline bool class_matches(const struct limiter *limiter, __u64 index,
					  __u64 class_index, bool specialised)
{
	const volatile struct match_config *match =
		&config.limits[index].classes[class_index].match;

	if (is_at(index, AT_GATE) && !(limiter->question.classes[index] >> class_index & 1))
		return false;
	if (specialised && match->unrolled)
		return basics_hold(match, POLICY_POOLS, &limiter->packet) &&
		       signature_holds(match, limiter);
	return match_interpret(limiter, index, class_index);
}

/* The first of the limit's groups that holds the source names the bucket. Returns its tag. */
__noinline __u64 group_of(__u64 index, __u64 groups)
{
	const volatile struct limit_config *limit = &config.limits[bounded(index, LIMIT_COUNT)];

	for (__u64 i = 0; i < GROUP_COUNT && i != limit->group_count; i++) {
		__u64 group = limit->groups[i];

		if (groups >> group & 1)
			return config.group_tags[bounded(group, GROUP_COUNT)];
	}
	return 0;
}

/* What stands in for the source, or 0. */
static __always_inline __u64 limit_alias(const struct limiter *limiter, __u64 index)
{
	return is_at(index, AT_GATE) ? limiter->question.aliases[index] : 0;
}

static __always_inline __u64 limit_key(const struct limiter *limiter, __u64 index)
{
	const struct packet *packet = &limiter->packet;
	const volatile struct limit_config *limit = &config.limits[index];
	const volatile struct secret *secret = &config.secret;
	enum per per = limit->per;
	__u64 sum;

	if (per == PER_ALL)
		return 0;
	if (per == PER_GROUP)
		return hash_group(secret, group_of(index, packet->groups));
	if (per == PER_DESTINATION)
		return hash_address(secret, &packet->destination, limit->masks,
				    packet_came_as_ipv6(packet));
	if (limit_alias(limiter, index))
		return hash_address(secret, &(struct address){ limit_alias(limiter, index) },
				    limit->masks, true);
	sum = hash_address(secret, &packet->source, limit->masks, packet_is(packet, PKT_F_IPV6));
	if (per == PER_FLOW && packet_is(packet, PKT_F_PORTS))
		sum += hash_port(secret, packet->source_port);
	return sum;
}

static __always_inline __u64 allowance_key(__u64 key, enum allowance_kind allowance)
{
	return key + allowance * config.secret.identity;
}

static __always_inline bool verifies_syns(__u64 index)
{
	return uses(FEATURE_VERIFY_TCP) && config.limits[index].action == ACTION_VERIFY &&
	       !config.limits[index].observe;
}

/* Whether the limit has its say on each handshake as it completes. */
static __always_inline bool limits_completions(__u64 index)
{
	return verifies_syns(index) && config.limits[index].count == COUNT_CONNECTIONS;
}

static __always_inline __u32 limit_cost(__u64 index, const struct packet *packet)
{
	if (is_at(index, AT_GATE))
		return packet->requests;
	return config.limits[index].count == COUNT_BYTES ? packet->length : 1;
}

static __always_inline bool limit_has_classes(__u64 index)
{
	return config.limits[index].nr_classes > 1;
}

/* Whether @op is on the bucket that the limit's shares divide. */
static __always_inline bool op_is_on_cap(const struct limiter *limiter, __u64 index,
					 const struct bucket_op *op)
{
	return op == &limiter->limits[index].cap && config.limits[index].has_shares;
}

static __always_inline __u64 op_class_index(__u64 index, const struct bucket_op *op)
{
	return limit_has_classes(index) ? wrapped(op->class_index, MAX_CLASSES) : 0;
}

static __always_inline __u64 op_class_id(__u64 index, const struct bucket_op *op)
{
	return limit_has_classes(index) ? wrapped(op->hash.tag, MAX_CLASSES) : 0;
}

/* Points @op at the bucket that @key has in one of the limit's classes. */
static __always_inline void op_aim(struct bucket_op *op, __u64 index, __u64 key, __u64 class_index)
{
	const volatile struct limit_config *limit = &config.limits[index];

	if (limit_has_classes(index))
		op->class_index = class_index;
	op->hash =
		slot_hash(&config.secret, key,
			  limit->classes[wrapped(class_index, MAX_CLASSES)].class_id, limit->sets);
}

static __always_inline __u64 class_select(const struct limiter *limiter, __u64 index,
					  bool specialised)
{
	for_each_bounded(class_index, 1, config.limits[index].nr_classes, MAX_CLASSES)
		if (class_matches(limiter, index, class_index, specialised))
			return class_index;
	return 0;
}

/*
 * Where the packet's shape is known, this is a constant. A limit that it rules out is not selected,
 * and its part of the limiter is then stale.
 */
static __always_inline bool limit_may_match(const struct limiter *limiter, __u64 index)
{
	const volatile struct match_config *match = &config.limits[index].classes[0].match;
	const struct packet *packet = &limiter->packet;

	if (config.limits[index].limit_id == FRAGMENT_LIMIT_ID)
		return unlikely(packet_is(packet, PKT_F_PORTLESS));
	if (!config.has_shapes || !is_at(index, AT_DRIVER))
		return true;
	if (match->flags & PKT_F_OPENS && !(READ_ONCE(packet->flags) & PKT_F_OPENS))
		return false;
	return match->any_protocol || protocols_hold(match->protocols, READ_ONCE(packet->protocol));
}

/* The packet path asks in order, so it can repeat an earlier limit's answer. */
static __always_inline bool limit_matches(const struct limiter *limiter, __u64 index,
					  bool specialised)
{
	__u64 first = config.limits[index].same_match;

	if (specialised && first != index)
		return READ_ONCE(limiter->limits[first].matches);
	if (config.limits[index].limit_id == FRAGMENT_LIMIT_ID)
		return unlikely(packet_is(&limiter->packet, PKT_F_PORTLESS));
	return class_matches(limiter, index, 0, specialised);
}

/* Returns whether the limit matches, and notes that in its part of the limiter. */
static __always_inline bool limit_is_due(struct limiter *limiter, __u64 index, bool specialised)
{
	struct limit_ctx *ctx = &limiter->limits[index];

	if (!limit_matches(limiter, index, specialised)) {
		ctx->matches = false;
		ctx->due = DUE_NOTHING;
		return false;
	}
	ctx->matches = true;
	ctx->due = DUE_CHARGE;
	return true;
}

/* Only a SYN has a choice. */
static __always_inline __u64 limit_allowance(const struct limiter *limiter, __u64 index)
{
	if (!verifies_syns(index) || !packet_is_syn(&limiter->packet))
		return ALLOWANCE_UNPROVEN;
	return READ_ONCE(limiter->allowance);
}

/* Points the limit's operations at the packet's buckets. */
static __always_inline void limit_aim(struct limiter *limiter, __u64 index, __u64 class_index,
				      bool specialised)
{
	struct limit_ctx *ctx = &limiter->limits[index];
	__u64 key = ctx->key = limit_key(limiter, index);

	if (config.limits[index].count != COUNT_OPEN_CONNECTIONS)
		key = allowance_key(key, limit_allowance(limiter, index));
	/* Where the key is a constant, each class's hash is one too. */
	if (specialised && config.limits[index].per == PER_ALL) {
		for_each_unrolled(i, 0, config.limits[index].nr_classes)
			if (class_index == opaque(i))
				op_aim(&ctx->op, index, key, i);
	} else {
		op_aim(&ctx->op, index, key, class_index);
	}
	if (config.limits[index].has_shares) {
		ctx->borrows = false;
		op_aim(&ctx->cap, index, key, 0);
	}
}

/* Returns whether the limit matches, and if so aims its operations. */
static __always_inline bool limit_select(struct limiter *limiter, __u64 index, bool specialised)
{
	if (!limit_is_due(limiter, index, specialised))
		return false;
	limit_aim(limiter, index, class_select(limiter, index, specialised), specialised);
	return true;
}

__noinline int limit_select_any(struct limiter *limiter, __u64 index)
{
	return limiter && limit_select(limiter, bounded(index, LIMIT_COUNT), false);
}
