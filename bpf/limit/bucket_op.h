/*
 * One operation on one bucket, window or count. It is worked out from the slot as read, and then
 * committed if the slot is still so. The first try is inline; any other is out of line.
 */
#pragma once

#include "bpf/limit/conn_count.h"
#include "bpf/limit/gcra.h"
#include "bpf/limit/window.h"

/* Some tens of microseconds: time for a CPU that holds a set's lock to take an interrupt. */
#define MAX_TRIES 2048

static __always_inline bool counts_open(__u64 index)
{
	return uses(FEATURE_OPEN) && config.limits[index].count == COUNT_OPEN_CONNECTIONS;
}

static __always_inline bool is_window(__u64 index)
{
	return uses(FEATURE_WINDOWS) && config.limits[index].slices;
}

/* Writes nothing that another CPU sees. */
static __always_inline enum outcome op_check(struct limiter *limiter, __u64 index,
					     struct bucket_op *op, const struct set *set,
					     enum operation operation)
{
	struct slot slot;

	if (unlikely(!set || !slot_read(set, op->hash.tag, &slot)))
		return RACED;
	op->slot = slot;
	op->next = slot.word;
	if (operation == GAUGE && !slot_exists(&slot))
		return FITS;
	if (counts_open(index))
		return conn_count_step(limiter, index, op, &slot, operation);
	if (is_window(index))
		return window_step(limiter, index, op, &slot, operation);
	return gcra_step(limiter, index, op, &slot, operation);
}

/* Returns false if raced. */
static __always_inline bool op_commit(struct limiter *limiter, __u64 index,
				      const struct bucket_op *op, struct set *set)
{
	struct limit_counters *counted;
	int outcome;

	if (unlikely(!set))
		return false;
	if (slot_exists(&op->slot))
		return slot_update(set, op->hash.tag, &op->slot, op->next, op->live);
	if (counts_open(index))
		outcome = conn_count_claim(set, op);
	else if (is_window(index))
		outcome = window_claim(set, op, config.limits[index].slices);
	else
		outcome = gcra_claim(limiter, index, op, set);
	if (unlikely(outcome == FITS_BY_EVICTING) && (counted = counters_of(index)))
		counted->lost++;
	return outcome != RACED;
}

/* Or-ed with an operation, for one that is only worked out. */
#define CHECK_ONLY 0x100

/* Two functions, so that the verifier does not try each way of one with each way of the other. */
__noinline int op_check_any(struct limiter *limiter, __u64 index, struct bucket_op *op,
			    struct set *set, __u32 operation)
{
	if (!limiter || !op)
		return EXCEEDS;
	return op_check(limiter, bounded(index, LIMIT_COUNT), op, set, operation);
}

__noinline int op_commit_any(struct limiter *limiter, __u64 index, const struct bucket_op *op,
			     struct set *set)
{
	return limiter && op && op_commit(limiter, bounded(index, LIMIT_COUNT), op, set);
}

struct op_retry {
	struct limiter *limiter;
	struct bucket_op *op;
	struct set *set;
	__u64 index;
	__u64 operation;
	__u64 outcome;
};

static long op_retry(__u32 try, struct op_retry *retry)
{
	struct bucket_op *op = retry->op;

	retry->outcome = op_check_any(retry->limiter, retry->index, op, retry->set,
				      retry->operation & ~CHECK_ONLY);
	if (uses(FEATURE_WINDOWS) && retry->outcome == BEHIND) {
		window_roll(retry->set, op, retry->index);
		retry->outcome = RACED;
	}
	if (retry->outcome != RACED && !(retry->operation & CHECK_ONLY) &&
	    op->next != op->slot.word &&
	    !op_commit_any(retry->limiter, retry->index, op, retry->set))
		retry->outcome = RACED;
	return bounded(retry->outcome != RACED, 2);
}

/* Tries for as long as other CPUs win. Returns FITS, EXCEEDS, or in the end RACED. */
__noinline int op_apply(struct limiter *limiter, __u64 index, struct bucket_op *op, __u32 operation)
{
	struct op_retry retry = { limiter, op, NULL, index, operation };

	if (!op)
		return EXCEEDS;
	retry.set = table_lookup(index, op->hash.set);
	bpf_loop(MAX_TRIES, op_retry, &retry, 0);
	return retry.outcome;
}

static __always_inline enum outcome bucket_check(struct limiter *limiter, __u64 index,
						 struct bucket_op *op, enum operation operation)
{
	enum outcome outcome =
		op_check(limiter, index, op, table_lookup(index, op->hash.set), operation);

	return likely(outcome < RACED) ? outcome
				       : op_apply(limiter, index, op, operation | CHECK_ONLY);
}

/* Follows a bucket_check() of TAKE that fitted. */
static __always_inline bool bucket_commit(struct limiter *limiter, __u64 index,
					  const struct bucket_op *op)
{
	return op_commit(limiter, index, op, table_lookup(index, op->hash.set));
}
