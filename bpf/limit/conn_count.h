/* The word of a limit on open connections: maps/connections.h has the layout. */
#pragma once

#include "bpf/lib/table.h"
#include "bpf/limit/rate_clock.h"

static __always_inline void census_prepare(struct scratch *scratch, __u64 index, __u32 row_index)
{
	struct request *request = &scratch->request;

	request->slice = handshake_slice(scratch->tick_ns);
	request->ceiling = throttled(at_most(row_in_force(index, row_index).burst, MAX_OPEN),
				     portion_in_force(index, scratch->tick_ns), 1);
}

/* Forged SYNs from many sources must not push out one that holds connections. */
static __always_inline __u64 census_weigh(const void *slice, __u32 tag, __u64 word)
{
	union conn_count census = conn_count_at(word, *(const __u32 *)slice);

	return (__u64)census.open * 2 * (MAX_PENDING + 1) + census.current + census.previous;
}

/* The handshake that began in the slice @since is in flight no more. */
static __always_inline void census_land(union conn_count *census, int since)
{
	if (since == census->slice && census->current)
		census->current--;
	else if (since >= 0 && (since + 1) % HANDSHAKE_SLICES == census->slice && census->previous)
		census->previous--;
}

/* One attempt. */
__noinline int census_try(struct scratch *scratch, struct set *set)
{
	enum outcome outcome = FITS;
	const struct request *request;
	union conn_count census;
	__u64 slot, word = 0;

	if (!scratch || !set)
		return EXCEEDS;
	request = &scratch->request;
	slot = set_find(set, request->tag);
	if (slot < SET_SLOTS && !set_read(set, slot, request->tag, &word))
		return RACED;
	census = conn_count_at(word, request->slice);

	switch (request->operation) {
	case GAUGE:
		return census.open && census.open >= request->ceiling ? EXCEEDS : FITS;
	case PEEK:
	case TAKE:
		if (conn_count_taken(census) >= request->ceiling)
			return EXCEEDS;
		if (request->operation == PEEK)
			return FITS;
		census.current += census.current < MAX_PENDING;
		break;
	case REFUND:
		census_land(&census, census.slice);
		break;
	default:
		census_land(&census, scratch->pending_since);
		if (census.open >= (request->operation == ESTABLISH ? request->ceiling : MAX_OPEN))
			outcome = EXCEEDS;
		else
			census.open++;
	}
	if (slot < SET_SLOTS)
		return set_move(set, slot, word, census.word) ? outcome : RACED;
	if (outcome == EXCEEDS || request->operation == REFUND)
		return outcome;
	return set_open(set, request->tag, census.word, census_weigh, &request->slice);
}

struct closing {
	struct set *set;
	__u32 tag;
};

/* A step of bpf_loop(). It takes no lock and no scratch, as a process can close a socket. */
static long census_close(__u32 try, const struct closing *closing)
{
	struct set *set = closing->set;
	__u64 slot = set ? set_find(set, closing->tag) : SET_SLOTS;
	union conn_count census;

	if (slot == SET_SLOTS || !set_read(set, slot, closing->tag, &census.word) || !census.open)
		return true;
	return set_move(set, slot, census.word, census.word - 1);
}
