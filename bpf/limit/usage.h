/*
 * Telling the service what a cluster's limit has admitted. It is added up here until there is a
 * quantum, so that reports follow the heavy sources: one that sends one packet causes none.
 */
#pragma once

#include "bpf/limit/operation.h"

/* A word of the table `unreported` is the second in which it lapses, over an amount. */
#define UNREPORTED_BITS 36
#define UNREPORTED_AMOUNT ((1ULL << UNREPORTED_BITS) - 1)
#define QUANTUM_MS 20
/* An amount is kept for as long as a node with this part of the rate takes to reach a quantum. */
#define SMALLEST_PART 32
#define MIN_KEEP_S 10
#define MAX_KEEP_S (1 << 20)
#define USAGE_TRIES 8

static __always_inline __u64 unreported_weigh(const void *now_s, __u32 tag, __u64 word)
{
	return word >> UNREPORTED_BITS > *(const __u64 *)now_s ? word & UNREPORTED_AMOUNT : 0;
}

/* @addend is a word. Returns the amount to report, or 0 for none yet, or -1 if raced. */
__noinline long unreported_add(struct set *set, __u32 tag, __u64 addend, __u64 quantum, __u64 now_s)
{
	__u64 before, amount;
	struct slot slot;

	if (!set)
		return 0;
	if (!slot_read(set, tag, &slot))
		return -1;
	before = unreported_weigh(&now_s, tag, slot.word);
	amount = before + (addend & UNREPORTED_AMOUNT);
	if (amount >= quantum)
		return !before || slot_update(set, tag, &slot, 0, true) ? (long)amount : -1;
	return slot_write(set, tag, &slot, addend + before, unreported_weigh, &now_s) ? 0 : -1;
}

__noinline int usage_report(struct limiter *limiter, __u64 index, __u32 class_id, __u64 amount)
{
	const volatile struct limit_config *limit = &config.limits[bounded(index, MAX_LIMITS)];
	struct usage usage = { { .limit_id = limit->limit_id, .class_id = class_id }, amount };
	const struct packet *packet;

	if (!limiter)
		return 0;
	packet = &limiter->packet;
	usage.name.key.high = limit_alias(limiter, bounded(index, MAX_LIMITS));
	if (usage.name.key.high) {
		usage.name.ipv6 = true;
	} else if (limit->per == PER_SOURCE) {
		bool ipv6 = packet_is(packet, PKT_F_IPV6);
		const volatile struct address *mask = &limit->masks[bounded(ipv6, 2)];

		usage.name.key = (struct address){ packet->source.high & mask->high,
						   packet->source.low & mask->low };
		usage.name.ipv6 = ipv6;
	} else if (limit->per == PER_GROUP) {
		usage.name.key.high = group_of(index, packet->groups);
	}
	/* The daemon polls. If it is gone, the ring fills and this fails. */
	bpf_ringbuf_output(&usages, &usage, sizeof(usage), BPF_RB_NO_WAKEUP);
	return 0;
}

/* For a packet that has been charged to this class. */
__noinline int usage_count(struct limiter *limiter, __u64 index, __u64 class_index)
{
	__u64 quantum, least, keep_s, now_s, period_ms, per_period, cost;
	const volatile struct class_config *cls;
	const volatile struct limit_config *limit;
	struct rate_class rate;
	struct slot_hash hash;
	long due = -1;

	if (!limiter)
		return 0;
	index = bounded(index, MAX_LIMITS);
	limit = &config.limits[index];
	cls = &limit->classes[wrapped(class_index, MAX_CLASSES)];
	rate = rate_in_force(index, class_index);
	per_period = at_most(rate.rate, WINDOW_TOTAL) ?: 1;
	period_ms = cls->period_ms;
	least = limit->per == PER_SOURCE ? limit->largest_cost + 1 : 1;
	quantum = at_most(per_period * QUANTUM_MS / period_ms,
			  (limit->slices ? per_period : rate.burst) / 8);
	quantum = at_most(quantum < least ? least : quantum, UNREPORTED_AMOUNT >> 6);
	keep_s = at_most(MIN_KEEP_S + quantum * period_ms / per_period / 1000 * SMALLEST_PART,
			 MAX_KEEP_S);
	now_s = limiter->clock.tick_ns / NS_PER_S;
	cost = limit_cost(index, &limiter->packet);

	hash = slot_hash(&config.secret, limiter->limits[index].key + limit->serial, cls->class_id,
			 USAGE_SETS);
	for (int try = 0; due < 0 && try < USAGE_TRIES; try++)
		due = unreported_add(array_lookup(&unreported, hash.set), hash.tag,
				     (now_s + keep_s) << UNREPORTED_BITS | cost, quantum, now_s);
	return due ? usage_report(limiter, index, cls->class_id, due < 0 ? cost : (__u64)due) : 0;
}
