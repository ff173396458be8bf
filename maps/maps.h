/* The maps that userspace reads or fills. It sizes those that say max_entries 1 as it needs. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "maps/cluster.h"
#include "maps/config.h"
#include "maps/conn_count.h"
#include "maps/counters.h"
#include "maps/dynset.h"
#include "maps/global_ratelimit.h"
#include "maps/rate_clock.h"
#include "maps/shared_state.h"
#include "maps/top_talkers.h"
#include "maps/window.h"

#define ARRAY(name, kind, value_type, entries, flags) \
	struct {                                      \
		__uint(type, BPF_MAP_TYPE_##kind);    \
		__uint(map_flags, flags);             \
		__uint(max_entries, entries);         \
		__type(key, __u32);                   \
		__type(value, value_type);            \
	} name SEC(".maps")

const volatile struct config config;
volatile struct settings settings;

/* These outlive a program: the next one takes them over. */
ARRAY(counters, PERCPU_ARRAY, struct counters, 1, 0);
ARRAY(limit_counters, PERCPU_ARRAY, struct limit_counters, MAX_LIMIT_IDS, 0);
ARRAY(class_ids, ARRAY, struct rate_clock, (MAX_LIMIT_IDS * MAX_CLASSES), 0);
ARRAY(budgets, ARRAY, __u64, BUDGET_COUNT, 0);
ARRAY(shared_state, ARRAY, struct shared_state, 1, BPF_F_MMAPABLE);
ARRAY(top_talkers, ARRAY, struct top_talkers, 1, BPF_F_MMAPABLE);
ARRAY(dynset_index, ARRAY, struct dynset_index, 1, BPF_F_MMAPABLE);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_EARNED_ENTRIES + MAX_MANUAL_ENTRIES);
	__type(key, struct dynset_key);
	__type(value, __u64);
} marks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, MAX_EARNED_ENTRIES);
	__type(value, struct dynset_key);
} earned SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
	__type(key, int);
	__type(value, __u32);
} diverters SEC(".maps");

ARRAY(sockets, XSKMAP, __u32, MAX_RX_QUEUES, 0);

/* Only a policy that uses these has them at full size. The last ticket holds the next number. */
ARRAY(strikes, ARRAY, struct set, 1, BPF_F_MMAPABLE);
ARRAY(queue_metas, ARRAY, struct queue_meta, 1, BPF_F_MMAPABLE);
ARRAY(syns, ARRAY, union syn_note, 1, 0);
ARRAY(unreported, ARRAY, struct set, 1, BPF_F_MMAPABLE);
ARRAY(known, ARRAY, struct set, 1, BPF_F_MMAPABLE);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct conn_key);
	__type(value, struct slot_hash);
} connections SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, 1);
	__type(value, struct conn_key);
} preexisting SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096); /* libbpf rounds this up to a page */
} usages SEC(".maps");

/* These belong to one program. */
ARRAY(sieve, ARRAY, __u64, 1, BPF_F_MMAPABLE);
ARRAY(list_blocks, ARRAY, struct block, 1, BPF_F_MMAPABLE);
ARRAY(ranges4, ARRAY, struct range4, 1, BPF_F_MMAPABLE);
ARRAY(ranges6, ARRAY, struct range6, 1, BPF_F_MMAPABLE);
ARRAY(redirects, DEVMAP, __u32, MAX_LIMITS, 0);

/*
 * Each limit has its rows and its table. They are not kept in a map of maps, because the kernel
 * inlines no lookup in inner arrays that differ in size, and every update of an outer map waits
 * for an RCU grace period. BPF_F_MMAPABLE also puts the sets on cache line boundaries.
 */
// clang-format off
#define EACH_LIMIT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) \
	X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
// clang-format on

#define LIMIT_MAPS(n)                                    \
	ARRAY(rows_##n, ARRAY, struct rate_class, 1, 0); \
	ARRAY(table_##n, ARRAY, struct set, 1, BPF_F_MMAPABLE);

EACH_LIMIT(LIMIT_MAPS)

/* The comment in the assembly keeps the calls apart: the kernel inlines none that has two maps. */
#define LOOKUP_CASE(n, map)                                \
	case n:                                            \
		if ((n) >= config.nr_limits)               \
			return NULL;                       \
		value = bpf_map_lookup_elem(&(map), &key); \
		asm volatile("# " #map : "+r"(value));     \
		return value;
#define ROWS_CASE(n) LOOKUP_CASE(n, rows_##n)
#define TABLE_CASE(n) LOOKUP_CASE(n, table_##n)

static __always_inline struct rate_class *rows_lookup(__u64 limit, __u32 key)
{
	void *value;

	switch (limit) {
		EACH_LIMIT(ROWS_CASE)
	}
	return NULL;
}

static __always_inline struct set *table_lookup(__u64 limit, __u32 key)
{
	void *value;

	switch (limit) {
		EACH_LIMIT(TABLE_CASE)
	}
	return NULL;
}

static __always_inline void *array_lookup(void *map, __u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}
