/* Telling a flood from a few clients that are over their limits. */
#pragma once

#include <sys/param.h>

#include "maps/layout.h"

#define SENDER_BUCKET_BITS 6
#define SENDER_BUCKETS (1 << SENDER_BUCKET_BITS)
/* So many clients may be over their limits at once by chance. */
#define HEAVY_SENDERS 3

/* Refusals, by a hash of who sent them. */
struct sender_buckets {
	__u32 counts[SENDER_BUCKETS];
};

/* @sender is an IPv4 address or an IPv6 /64, as any one number. */
static inline void senders_add(struct sender_buckets *senders, __u64 sender, __u32 count)
{
	/* Fibonacci hashing, once a fold has brought the upper half down. */
	__u64 hash = (sender ^ sender >> 32) * 0x9e3779b97f4a7c15ULL;

	senders->counts[hash >> (64 - SENDER_BUCKET_BITS)] += count;
}

/* The sum, less the heaviest senders' part. */
static inline __u64 senders_beyond_heaviest(struct sender_buckets senders)
{
	__u64 sum = 0;

	for (int round = 0; round < HEAVY_SENDERS; round++) {
		int heaviest = 0;

		for (int i = 1; i < SENDER_BUCKETS; i++)
			if (senders.counts[i] > senders.counts[heaviest])
				heaviest = i;
		senders.counts[heaviest] = 0;
	}
	for (int i = 0; i < SENDER_BUCKETS; i++)
		sum += senders.counts[i];
	return sum;
}
