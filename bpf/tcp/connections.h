/* Which connections each limit has counted, so that each is counted out exactly once. */
#pragma once

#include "bpf/limit/limits.h"
#include "bpf/tcp/sk_lookup.h"

/* Long enough for its keepalive probes to be answered, or given up on. */
#define CONDEMNED_NS (10 * NS_PER_S)
#define ADOPTED_PER_TICK 64

static __always_inline bool counts_open(__u64 index)
{
	return config.limits[index].count == COUNT_OPEN_CONNECTIONS;
}

/* Whoever deletes the entry is the one that counts it out. */
__noinline int limit_release(const struct conn_key *connection, __u64 index)
{
	const struct slot_hash *held;
	struct closing closing;
	struct conn_key key; /* 6.1 takes no argument's memory for a key */

	if (!connection || !below(index, MAX_LIMITS))
		return 0;
	key = *connection;
	key.table = config.limits[index].serial;
	held = bpf_map_lookup_elem(&connections, &key);
	if (!held)
		return 0;
	closing = (struct closing){ table_lookup(index, held->set), held->tag };
	if (!bpf_map_delete_elem(&connections, &key))
		bpf_loop(MAX_TRIES, census_close, &closing, 0);
	return 0;
}

static __always_inline void connection_release(const struct conn_key *connection)
{
	for (__u32 i = 0; i < config.limit_count; i++)
		if (counts_open(i))
			limit_release(connection, i);
	bpf_map_delete_elem(&connections, connection);
}

enum hold {
	HELD_NOT, /* or held already */
	HELD,
	HELD_OVER, /* the limit has no room for it */
};

/* Counts scratch->connection in. */
__noinline int limit_hold(struct scratch *scratch, __u64 index, __u32 operation)
{
	struct conn_key key;
	struct slot_hash slot_id;
	int outcome;

	if (!scratch || !below(index, MAX_LIMITS) || !limit_select(scratch, index))
		return HELD_NOT;
	slot_id = scratch->charges[index].slot_id;
	key = scratch->connection;
	key.table = config.limits[index].serial;
	if (bpf_map_lookup_elem(&connections, &key))
		return HELD_NOT;
	outcome = row_apply(scratch, index, scratch->charges[index].row,
			    config.limits[index].observe ? ADOPT : operation);
	if (outcome != FITS)
		return outcome == EXCEEDS ? HELD_OVER : HELD_NOT;
	if (!bpf_map_update_elem(&connections, &key, &slot_id, BPF_NOEXIST))
		return HELD;
	bpf_loop(MAX_TRIES, census_close,
		 &(struct closing){ table_lookup(index, slot_id.set), slot_id.tag }, 0);
	return HELD_NOT;
}

/*
 * A handshake can complete long after it stopped counting as in flight. If there is no room by
 * then, the connection's next segment is turned into a reset.
 */
static __always_inline void connection_condemn(struct scratch *scratch, __u32 index)
{
	struct shared_state *shared = array_lookup(&shared_state, 0);

	bpf_map_update_elem(&connections, &scratch->connection, &(struct slot_hash){ .set = index },
			    BPF_ANY);
	if (shared)
		shared->resets_until_ns = scratch->tick_ns + CONDEMNED_NS;
}

__noinline int connection_is_condemned(struct scratch *scratch)
{
	struct conn_key connection;
	const struct slot_hash *verdict;

	if (!scratch)
		return false;
	connection_of(&connection, &scratch->packet);
	verdict = bpf_map_lookup_elem(&connections, &connection);
	if (verdict)
		scratch->refuser = verdict->set;
	return verdict != NULL;
}

static long adopted_check(__u32 step, struct xdp_md **ctx)
{
	struct shared_state *shared = array_lookup(&shared_state, 0);
	struct conn_key connection;

	if (!shared || bpf_map_pop_elem(&preexisting, &connection))
		return true;
	if (socket_state(*ctx, &connection) == BPF_TCP_ESTABLISHED &&
	    !bpf_map_push_elem(&preexisting, &connection, 0))
		return false;
	connection_release(&connection);
	__sync_fetch_and_add(&shared->preexisting, -1);
	return false;
}

/*
 * Nothing reports the close of a socket that is older than the program. Looking for them here, when
 * a SYN wants a place, keeps the count right with no process running.
 */
__noinline int adopted_sweep(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct shared_state *shared = array_lookup(&shared_state, 0);

	if (!scratch || !shared || scratch->swept_tick == scratch->tick)
		return 0;
	scratch->swept_tick = scratch->tick;
	bpf_loop(at_most(shared->preexisting, ADOPTED_PER_TICK), adopted_check, &ctx, 0);
	return 0;
}

/* Comes before the limits. Returns whether the packet's connection is condemned. */
static __always_inline bool connections_meet(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct shared_state *shared = array_lookup(&shared_state, 0);
	const struct packet *packet = &scratch->packet;

	scratch->pending_since = -1;
	if (!shared || packet->protocol != IPPROTO_TCP || !packet_is(packet, PKT_F_PORTS))
		return false;
	if (!packet_is(packet, PKT_F_OPENS))
		return shared->resets_until_ns > scratch->tick_ns &&
		       connection_is_condemned(scratch);
	if (shared->preexisting)
		adopted_sweep(ctx, scratch);
	scratch->pending_since = syn_pending_since(scratch, false);
	return false;
}
