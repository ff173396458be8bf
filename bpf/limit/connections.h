/* Which connections each limit has counted, so that each is counted out exactly once. */
#pragma once

#include "bpf/flow/sockets.h"
#include "bpf/limit/limits.h"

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
	bool has_marks = map_value(shared_state)->resets_until_ns;

	for_each_limit(index)
		if (counts_open(index))
			limit_release(connection, index);
	if (has_marks)
		bpf_map_delete_elem(&connections, connection);
	conn_key_shorten(connection, CONN_TO_RESET);
	if (has_marks)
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

/* Counts the socket @connection in. The limiter has its SYN. */
__noinline int limit_hold(struct limiter *limiter, const struct conn_key *connection, __u64 index,
			  __u32 operation)
{
	struct slot_hash hash;
	struct conn_key key;
	int outcome;

	index = bounded(index, MAX_LIMITS);
	if (!limiter || !connection || !limit_select_any(limiter, index))
		return HELD_NOT;
	hash = limiter->limits[index].op.hash;
	key = *connection;
	key.table = config.limits[index].serial;
	if (bpf_map_lookup_elem(&connections, &key))
		return HELD_NOT;
	outcome = op_apply(limiter, index, &limiter->limits[index].op,
			   config.limits[index].observe ? ADOPT : operation);
	if (outcome != FITS)
		return outcome == EXCEEDS ? HELD_OVER : HELD_NOT;
	if (!bpf_map_update_elem(&connections, &key, &hash, BPF_NOEXIST))
		return HELD;
	conn_count_out(index, hash.set, hash.tag);
	return HELD_NOT;
}

/* Whether the socket @connection has another tuple than its @syn had on the wire. */
static __always_inline bool conn_is_translated(const struct conn_key *connection,
					       const struct packet *syn)
{
	return connection->netns || connection->port != syn->port ||
	       !addresses_equal(&connection->destination, &syn->destination);
}

/* Files the socket @connection where XDP will find it. */
__noinline int conn_mark(const struct conn_key *connection, const struct packet *syn, __u32 table,
			 __u32 index)
{
	struct conn_key key;

	if (!connection || !syn)
		return 0;
	key = *connection;
	if (conn_is_translated(connection, syn))
		conn_key_shorten(&key, table);
	bpf_map_update_elem(&connections, &key, &(struct slot_hash){ .set = index }, BPF_ANY);
	return 0;
}

/*
 * A handshake can complete long after it stopped counting as in flight. If there is no room by
 * then, the connection's next segment is turned into a reset.
 */
static __always_inline void conn_mark_reset(const struct conn_key *connection,
					    const struct packet *syn, __u32 index)
{
	conn_mark(connection, syn, CONN_TO_RESET, index);
	map_value(shared_state)->resets_until_ns = syn->now_ns + RESET_MARK_NS;
}

/* Whether the packet belongs to an established socket, in this namespace or another. */
__noinline int conn_is_genuine(struct xdp_md *ctx, const struct packet *packet)
{
	struct conn_key key;

	if (!packet)
		return false;
	conn_key_of(&key, packet);
	if (socket_state(ctx, &key) == BPF_TCP_ESTABLISHED)
		return true;
	conn_key_shorten(&key, CONN_GENUINE);
	return !!bpf_map_lookup_elem(&connections, &key);
}

/* The limit whose `max` the packet's connection is over, or NO_LIMIT. */
__noinline int conn_find_reset_mark(const struct packet *packet)
{
	const struct slot_hash *mark;
	struct conn_key connection;

	if (!packet)
		return NO_LIMIT;
	conn_key_of(&connection, packet);
	mark = bpf_map_lookup_elem(&connections, &connection);
	conn_key_shorten(&connection, CONN_TO_RESET);
	if (!mark)
		mark = bpf_map_lookup_elem(&connections, &connection);
	return mark ? mark->set : NO_LIMIT;
}

/* The quick test. */
static __always_inline bool conn_may_be_marked(const struct packet *packet)
{
	return map_value(shared_state)->resets_until_ns > packet->now_ns &&
	       packet->protocol == IPPROTO_TCP &&
	       (packet->flags & (PKT_F_PORTS | PKT_F_OPENS)) == PKT_F_PORTS;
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
__noinline int preexisting_sweep(struct xdp_md *ctx)
{
	bpf_loop(at_most(map_value(shared_state)->preexisting, PREEXISTING_PER_TICK),
		 preexisting_check, &ctx, 0);
	return 0;
}
