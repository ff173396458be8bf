/*
 * The maps that userspace reads or fills. It creates only those that the policy needs, and sizes
 * those that say SIZED_AT_LOAD.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "maps/config.h"
#include "maps/control.h"
#include "maps/counters.h"
#include "maps/dynset.h"
#include "maps/flood/floods.h"
#include "maps/public.h"
#include "maps/replica.h"
#include "maps/shared_state.h"
#include "maps/static_lists.h"
#include "maps/sync_state.h"
#include "maps/tcp/conn_count.h"
#include "maps/tcp/known.h"
#include "maps/tcp/resend.h"
#include "maps/tcp/syn_notes.h"
#include "maps/top_talkers.h"
#include "maps/window.h"

#define SIZED_AT_LOAD 1

#define MAP_FIELDS(kind, key_type, value_type, entries, flags) \
	__uint(type, BPF_MAP_TYPE_##kind);                     \
	__uint(map_flags, flags);                              \
	__uint(max_entries, entries);                          \
	__type(key, key_type);                                 \
	__type(value, value_type)

#define MAP(name, kind, key_type, value_type, entries, flags)           \
	struct {                                                        \
		MAP_FIELDS(kind, key_type, value_type, entries, flags); \
	} name SEC(".maps")

#define ARRAY(name, kind, value_type, entries, flags) \
	MAP(name, kind, __u32, value_type, entries, flags)

#define QUEUE(name, value_type, entries)          \
	struct {                                  \
		__uint(type, BPF_MAP_TYPE_QUEUE); \
		__uint(max_entries, entries);     \
		__type(value, value_type);        \
	} name SEC(".maps")

#define RINGBUF(name, bytes)                        \
	struct {                                    \
		__uint(type, BPF_MAP_TYPE_RINGBUF); \
		__uint(max_entries, bytes);         \
	} name SEC(".maps")

/* The inner arrays may differ in size. Linux 6.1 wants BTF in all of them or in none. */
#define ARRAY_OF_ARRAYS(name, entries, flags, ...)                      \
	struct {                                                        \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);               \
		__uint(max_entries, entries);                           \
		__type(key, __u32);                                     \
		__array(values, struct {                              \
			__uint(type, BPF_MAP_TYPE_ARRAY);             \
			__uint(map_flags, BPF_F_INNER_MAP | (flags)); \
			__uint(max_entries, 1);                       \
			__VA_ARGS__;                                  \
		}); \
	} name SEC(".maps")

const volatile struct config config;
volatile struct settings settings;

/* These outlive a program: the next one takes them over. */
ARRAY(counters, PERCPU_ARRAY, struct counters, 1, 0);
ARRAY(details, PERCPU_ARRAY, struct counter, MAX_DETAILS, 0);
ARRAY(limit_counters, PERCPU_ARRAY, struct limit_counters, MAX_LIMIT_IDS, 0);
ARRAY(rate_clocks, ARRAY, struct rate_clock, (MAX_LIMIT_IDS * MAX_CLASSES), 0);
ARRAY(sync_state, ARRAY, struct sync_state, 1, BPF_F_MMAPABLE);
ARRAY(shared_state, ARRAY, struct shared_state, 1, BPF_F_MMAPABLE);
ARRAY(control, ARRAY, struct control, 1, BPF_F_MMAPABLE);
ARRAY(top_talkers, ARRAY, struct top_talkers, 1, BPF_F_MMAPABLE);
MAP(refused_sources, LRU_HASH, struct public_address, struct refused_source, MAX_REFUSED_SOURCES,
    0);
ARRAY(floods, ARRAY, struct floods, 1, BPF_F_MMAPABLE);
RINGBUF(captures, CAPTURE_RING_BYTES);
ARRAY(dynset_index, ARRAY, struct dynset_index, 1, BPF_F_MMAPABLE);
MAP(dynset, HASH, struct dynset_key, __u64, MAX_EARNED_ENTRIES + MAX_MANUAL_ENTRIES,
    BPF_F_NO_PREALLOC);
QUEUE(earned, struct dynset_key, MAX_EARNED_ENTRIES);
MAP(diverters, SK_STORAGE, int, __u32, 0, BPF_F_NO_PREALLOC | BPF_F_CLONE);
ARRAY(xsks, XSKMAP, __u32, MAX_RX_QUEUES, 0);

/* These last for as long as the policy has their feature. */
ARRAY(strikes, ARRAY, struct set, STRIKE_SETS, BPF_F_MMAPABLE);
/* The last entry holds the next number. */
ARRAY(queue_metas, ARRAY, struct queue_meta, QUEUE_METAS + 1, BPF_F_MMAPABLE);
ARRAY(syn_notes, ARRAY, struct syn_note, SYN_NOTES, BPF_F_MMAPABLE);
ARRAY(resends, ARRAY, struct resend_set, RESEND_SETS, BPF_F_MMAPABLE);
ARRAY(unreported, ARRAY, struct set, USAGE_SETS, BPF_F_MMAPABLE);
ARRAY(known, ARRAY, struct set, KNOWN_SETS, BPF_F_MMAPABLE);
ARRAY(flows, ARRAY, struct set, SIZED_AT_LOAD, BPF_F_MMAPABLE);
MAP(connections, HASH, struct conn_key, struct slot_hash, MAX_CONNECTIONS, BPF_F_NO_PREALLOC);
MAP(diversions, LRU_HASH, struct diversion_key, struct diversion, MAX_DIVERSIONS, 0);
MAP(divert_listeners, SOCKMAP, __u32, __u64, MAX_DIVERT_LISTENERS, 0);
ARRAY(replica, ARRAY, union replica_set, REPLICA_SETS + 1, BPF_F_MMAPABLE);
MAP(journal, HASH, struct entry_id, struct journal_edit, MAX_EARNED_ENTRIES + MAX_MANUAL_ENTRIES,
    BPF_F_NO_PREALLOC);
QUEUE(preexisting, struct conn_key, MAX_PREEXISTING);
RINGBUF(usages, USAGE_RING_BYTES);
ARRAY(baseline, ARRAY, struct traffic, 1, BPF_F_MMAPABLE);

/* These belong to one program. */
ARRAY_OF_ARRAYS(lists, 1, BPF_F_MMAPABLE, __uint(key_size, sizeof(__u32));
		__uint(value_size, LIST_PAGE_BYTES));
ARRAY(list_prefilter, ARRAY, struct list_prefilter, 1, BPF_F_MMAPABLE);
MAP(limit_names, HASH, __u32, struct limit_name, LIMIT_COUNT + MAX_LIVE_LIMITS, 0);
ARRAY(redirects, DEVMAP, __u32, MAX_LIMITS, 0);
ARRAY_OF_ARRAYS(later_rates, LIMIT_COUNT - DIRECT_LIMITS, 0,
		__type(key, __u32); __type(value, struct rate_class));

/* The pattern of the public groups/NAME, of which the loader makes one for each `map: true`. */
MAP(group_trie, LPM_TRIE, struct group_key, __u32, MAX_TRIE_ENTRIES, BPF_F_NO_PREALLOC);

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_GROUPS);
	__type(key, __u32);
	__array(values, struct { MAP_FIELDS(LPM_TRIE, struct group_key, __u32, MAX_TRIE_ENTRIES, BPF_F_NO_PREALLOC); });
} group_tries SEC(".maps");

/*
 * Each limit has its rates, which are the public limits/NAME, and its table. The program names
 * them directly, because the kernel inlines no lookup in inner arrays that differ in size.
 * BPF_F_MMAPABLE also puts the sets on cache line boundaries.
 */
// clang-format off
#define EACH_DIRECT_LIMIT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define EACH_LIMIT(X) EACH_DIRECT_LIMIT(X) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16)
// clang-format on

#define LIMIT_MAPS(n)                                             \
	ARRAY(rates_##n, ARRAY, struct rate_class, SIZED_AT_LOAD, \
	      (n) < DIRECT_LIMITS ? 0 : BPF_F_INNER_MAP);         \
	ARRAY(table_##n, ARRAY, struct set, SIZED_AT_LOAD, BPF_F_MMAPABLE);

EACH_LIMIT(LIMIT_MAPS)
