/* Which connections each limit has counted, so that each is counted out exactly once. */
#pragma once

#include "bpf/limit/limits.h"
#include "bpf/tcp/sk_lookup.h"

/* Long enough for a connection's keepalive probes to be answered, or given up on. */
#define RESET_MARK_NS (10 * NS_PER_S)
#define PREEXISTING_PER_TICK 64

struct closing {
	struct set *set;
	__u64 tag;
};

static long conn_count_out_try(__u32 try, const struct closing *closing)
{
	return bounded(conn_count_close(closing->set, closing->tag) != RACED, 2);
}

__noinline int conn_count_out(__u64 index, __u32 set, __u32 tag)
{
	bpf_loop(MAX_TRIES, conn_count_out_try, &(struct closing){ table_lookup(index, set), tag },
		 0);
	return 0;
}

/* Whoever deletes the entry is the one that counts it out. */
__noinline int limit_release(const struct conn_key *connection, __u64 index)
{
	const struct slot_hash *stored;
	struct conn_key key; /* 6.1 takes no argument's memory for a key */
	struct slot_hash held;

	if (!connection)
		return 0;
	key = *connection;
	key.table = config.limits[bounded(index, MAX_LIMITS)].serial;
	stored = bpf_map_lookup_elem(&connections, &key);
	if (!stored)
		return 0;
	held = *stored;
	if (!bpf_map_delete_elem(&connections, &key))
		conn_count_out(index, held.set, held.tag);
	return 0;
}

/* Leaves @connection shortened. */
static __always_inline void conn_release(struct conn_key *connection)
{
	for_each_limit(index)
		if (counts_open(index))
			limit_release(connection, index);
	bpf_map_delete_elem(&connections, connection);
	conn_key_shorten(connection, CONN_TO_RESET);
	bpf_map_delete_elem(&connections, connection);
	connection->table = CONN_GENUINE;
	if (uses(FEATURE_TRUST_SEGMENTS))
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
	struct slot_hash hash;
	struct conn_key key;
	int outcome;

	index = bounded(index, MAX_LIMITS);
	if (!scratch || !limit_select_any(scratch, index))
		return HELD_NOT;
	hash = scratch->limits[index].op.hash;
	key = scratch->connection;
	key.table = config.limits[index].serial;
	if (bpf_map_lookup_elem(&connections, &key))
		return HELD_NOT;
	outcome = op_apply(scratch, index, &scratch->limits[index].op,
			   config.limits[index].observe ? ADOPT : operation);
	if (outcome != FITS)
		return outcome == EXCEEDS ? HELD_OVER : HELD_NOT;
	if (!bpf_map_update_elem(&connections, &key, &hash, BPF_NOEXIST))
		return HELD;
	conn_count_out(index, hash.set, hash.tag);
	return HELD_NOT;
}

/* Whether scratch->connection, a socket's, is other than XDP would take it for. */
static __always_inline bool conn_is_translated(const struct scratch *scratch)
{
	const struct conn_key *it = &scratch->connection;
	const struct packet *packet = &scratch->packet;

	return it->netns || it->port != packet->port ||
	       it->destination.high != packet->destination.high ||
	       it->destination.low != packet->destination.low;
}

/* Files scratch->connection where XDP will find it. */
__noinline int conn_mark(const struct scratch *scratch, __u32 table, __u32 index)
{
	struct conn_key key;

	if (!scratch)
		return 0;
	key = scratch->connection;
	if (conn_is_translated(scratch))
		conn_key_shorten(&key, table);
	bpf_map_update_elem(&connections, &key, &(struct slot_hash){ .set = index }, BPF_ANY);
	return 0;
}

/*
 * A handshake can complete long after it stopped counting as in flight. If there is no room by
 * then, the connection's next segment is turned into a reset.
 */
static __always_inline void conn_mark_reset(struct scratch *scratch, __u32 index)
{
	conn_mark(scratch, CONN_TO_RESET, index);
	map_value(shared_state)->resets_until_ns = scratch->tick_ns + RESET_MARK_NS;
}

/* Whether the packet belongs to an established socket, in this namespace or another. */
__noinline int conn_is_genuine(struct xdp_md *ctx, struct scratch *scratch)
{
	struct conn_key key;

	if (!scratch)
		return false;
	if (packet_socket_state(ctx, scratch) == BPF_TCP_ESTABLISHED)
		return true;
	key = scratch->connection;
	conn_key_shorten(&key, CONN_GENUINE);
	return !!bpf_map_lookup_elem(&connections, &key);
}

__noinline int conn_is_marked(struct scratch *scratch)
{
	const struct slot_hash *mark;
	struct conn_key connection;

	if (!scratch)
		return false;
	conn_key_of(&connection, &scratch->packet);
	mark = bpf_map_lookup_elem(&connections, &connection);
	conn_key_shorten(&connection, CONN_TO_RESET);
	mark = mark ?: bpf_map_lookup_elem(&connections, &connection);
	if (!mark)
		return false;
	scratch->refuser = mark->set;
	return true;
}

static long preexisting_check(__u32 step, struct xdp_md **ctx)
{
	struct conn_key connection;

	if (bpf_map_pop_elem(&preexisting, &connection))
		return 1;
	if (socket_state(*ctx, &connection) == BPF_TCP_ESTABLISHED &&
	    !bpf_map_push_elem(&preexisting, &connection, 0))
		return 0;
	conn_release(&connection);
	__sync_fetch_and_add(&map_value(shared_state)->preexisting, -1);
	return 0;
}

/*
 * Nothing reports the close of a socket that is older than the program. Looking for them here, when
 * a SYN wants a place, keeps the count right with no process running.
 */
__noinline int preexisting_sweep(struct xdp_md *ctx, struct scratch *scratch)
{
	if (!scratch)
		return 0;
	scratch->swept_tick = scratch->tick;
	bpf_loop(at_most(map_value(shared_state)->preexisting, PREEXISTING_PER_TICK),
		 preexisting_check, &ctx, 0);
	return 0;
}

/* Comes before the limits. Returns whether the packet's connection is to be reset. */
static __always_inline bool connections_meet(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct shared_state *shared = map_value(shared_state);
	const struct packet *packet = &scratch->packet;

	if (packet->protocol != IPPROTO_TCP || !packet_is(packet, PKT_F_PORTS))
		return false;
	if (!packet_is(packet, PKT_F_OPENS))
		return unlikely(shared->resets_until_ns > scratch->tick_ns) &&
		       conn_is_marked(scratch);
	if (unlikely(shared->preexisting) && scratch->swept_tick != scratch->tick)
		preexisting_sweep(ctx, scratch);
	return false;
}
