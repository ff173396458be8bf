/*
 * How the BPF source speaks to the loader's specialiser (loader/kernel/specialise/). A hint is the
 * instruction `if rN == HINT goto +0`, which no compiler emits and the kernel never sees.
 */
#pragma once

enum hint {
	HINT_LOOP_BEGIN =
		0x68696e01, /* unroll the loop that follows, if its bound in rN is a constant */
	HINT_LOOP_NEXT,
	HINT_LOOP_END,
	HINT_COLD,	/* packets seldom come this way. The compiler ignores __builtin_expect() */
	HINT_BASE,	/* the function reaches most of its data from the pointer in rN */
	HINT_KEEP,	/* the load that filled rN is wanted for its own sake */
	HINT_FIELD,	/* rN is a KNOWN_FIELD(), which holds until paths that differ in it meet */
	HINT_MAP_VALUE, /* rN was just loaded with an array of one entry: point it there */
};

/* Some bits of a field of at most four bytes, by its offset from the base. */
#define KNOWN_FIELD(offset, mask, bits) ((__u64)(offset) << 48 | (__u64)(bits) << 32 | (mask))
#define KNOWN_FIELD_OFFSET(field) ((field) >> 48)
#define KNOWN_FIELD_BITS(field) ((field) >> 32 & 0xffff)
#define KNOWN_FIELD_MASK(field) ((field)&0xffffffff)
