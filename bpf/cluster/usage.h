/*
 * Telling the service what a cluster's limit has admitted. It is added up here until there is a
 * quantum, so that reports follow the heavy sources: one that sends one packet causes none.
 */
#pragma once

#include "bpf/limit/bucket_op.h"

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
	__u64 slot, word = 0, before, amount;

	if (!set)
		return 0;
	slot = set_find(set, tag);
	if (slot < SET_SLOTS && !set_read(set, slot, tag, &word))
		return -1;
	before = unreported_weigh(&now_s, tag, word);
	amount = before + (addend & UNREPORTED_AMOUNT);
	if (amount >= quantum)
		return !before || (slot < SET_SLOTS && set_move(set, slot, word, 0)) ? (long)amount
										     : -1;
	if (slot == SET_SLOTS)
		return set_open(set, tag, addend, unreported_weigh, &now_s) == RACED ? -1 : 0;
	return set_move(set, slot, word, addend + before) ? 0 : -1;
}

__noinline int usage_report(struct scratch *scratch, __u64 index, __u32 class_id, __u64 amount)
{
	const volatile struct limit_config *limit;
	struct usage usage = { .name.class_id = class_id, .amount = amount };
	const struct packet *packet;

	if (!scratch || !below(index, MAX_LIMITS))
		return 0;
	limit = &config.limits[index];
	packet = &scratch->packet;
	usage.name.limit_id = limit->limit_id;
	if (limit->per == PER_SOURCE) {
		bool ipv6 = packet_is(packet, PKT_F_IPV6);
		const volatile struct address *mask = ipv6 ? &limit->masks[1] : &limit->masks[0];

		usage.name.key = (struct address){ packet->source.high & mask->high,
						   packet->source.low & mask->low };
		usage.name.ipv6 = ipv6;
	} else if (limit->per == PER_GROUP) {
		usage.name.key.high = group_of(index, packet->groups);
	}
	/* The service polls. If it is gone, the ring fills and this fails. */
	bpf_ringbuf_output(&usages, &usage, sizeof(usage), BPF_RB_NO_WAKEUP);
	return 0;
}

/* For a packet that has been charged to this row. */
__noinline int usage_count(struct scratch *scratch, __u64 index, __u64 row_index)
{
	const volatile struct limit_config *limit;
	__u64 quantum, least, keep_s, now_s, period_ms, rate;
	const struct charge *charge;
	struct slot_hash slot_id;
	struct rate_class row;
	long due = -1;

	if (!scratch || !below(index, MAX_LIMITS) || !below(row_index, MAX_CLASSES))
		return 0;
	limit = &config.limits[index];
	charge = &scratch->charges[index];
	row = row_in_force(index, row_index);
	rate = at_most(row.rate, WINDOW_TOTAL) ?: 1;
	period_ms = limit->rows[row_index].period_ms;
	least = limit->per == PER_SOURCE ? limit->largest_cost + 1 : 1;
	quantum = at_most(rate * QUANTUM_MS / period_ms, (limit->slices ? rate : row.burst) / 8);
	quantum = at_most(quantum < least ? least : quantum, UNREPORTED_AMOUNT >> 6);
	keep_s =
		at_most(MIN_KEEP_S + quantum * period_ms / rate / 1000 * SMALLEST_PART, MAX_KEEP_S);
	now_s = scratch->tick_ns / NS_PER_S;

	slot_id = slot_hash(&config.secret, charge->hash + limit->serial,
			    row_lane(limit, row_index), USAGE_SETS);
	for (int try = 0; due < 0 && try < USAGE_TRIES; try++)
		due = unreported_add(array_lookup(&unreported, slot_id.set), slot_id.tag,
				     (now_s + keep_s) << UNREPORTED_BITS | charge->cost, quantum,
				     now_s);
	return due ? usage_report(scratch, index, slot_id.tag & TAG_CLASS,
				  due < 0 ? charge->cost : due)
		   : 0;
}
