/* SipHash-1-3, for numbers that are shown to whoever would like to predict them. */
#pragma once

#include "bpf/lib/compiler.h"

static __always_inline __u64 rotate(__u64 word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static __always_inline void sip_round(__u64 v[4])
{
	v[0] += v[1];
	v[1] = rotate(v[1], 13) ^ v[0];
	v[0] = rotate(v[0], 32);
	v[2] += v[3];
	v[3] = rotate(v[3], 16) ^ v[2];
	v[0] += v[3];
	v[3] = rotate(v[3], 21) ^ v[0];
	v[2] += v[1];
	v[1] = rotate(v[1], 17) ^ v[2];
	v[2] = rotate(v[2], 32);
}

static __always_inline void sip_absorb(__u64 v[4], __u64 block)
{
	v[3] ^= block;
	sip_round(v);
	v[0] ^= block;
}

/* Of the top seven bytes of @word, which with their length make one block. */
static __always_inline __u64 siphash(__u64 word)
{
	__u64 k0 = config.flow_secret.siphash[0], k1 = config.flow_secret.siphash[1];
	__u64 v[4] = { k0 ^ 0x736f6d6570736575, k1 ^ 0x646f72616e646f6d, k0 ^ 0x6c7967656e657261,
		       k1 ^ 0x7465646279746573 };

	sip_absorb(v, 7ULL << 56 | word >> 8);
	v[2] ^= 0xff;
	sip_round(v);
	sip_round(v);
	sip_round(v);
	return v[0] ^ v[1] ^ v[2] ^ v[3];
}
