/*
 * Writing for the specialiser and for the verifier.
 *
 * The source interprets `config`, and the loader folds that into it (maps/hints.h). Inline code
 * that is reached through for_each_unrolled() is compiled once for each limit, with the limit's
 * constants as immediates. A __noinline function is loaded once and reads `config` as it runs, so
 * rare work goes there. The verifier checks such a function knowing nothing of its arguments, which
 * is why each begins by testing pointers and bounding indexes that no caller gets wrong. Calls may
 * nest eight deep, the entry included, and their frames together have 512 bytes.
 */
#pragma once

#include "maps/hints.h"
#include "maps/maps.h"

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))

#define swap(a, b)                 \
	({                         \
		typeof(a) was = a; \
		(a) = b;           \
		(b) = was;         \
	})

/*
 * @index, or 0 if it is not below @bound. In C the compiler may test one copy of a value and use
 * another, of which the verifier has learnt nothing.
 */
#define bounded(index, bound)                                                    \
	({                                                                       \
		__u64 inside = (index);                                          \
		asm("if %0 < %1 goto +1\n\t%0 = 0" : "+r"(inside) : "i"(bound)); \
		inside;                                                          \
	})

/*
 * The compiler deletes a % or an & that it can prove idle, though the verifier may need it. So an
 * index gets its bound from one of these two, or from bounded(), and never from C's arithmetic.
 */
#define masked(index, mask)                                         \
	({                                                          \
		__u64 kept = (index);                               \
		asm("%0 &= %1" : "+r"(kept) : "ri"((__u64)(mask))); \
		kept;                                               \
	})

#define wrapped(index, size)                                                  \
	({                                                                    \
		_Static_assert(!((size) & ((size)-1)), "not a power of two"); \
		masked(index, (size)-1);                                      \
	})

/* 0, once @value has been loaded. A load whose address adds this comes later, even on arm64. */
static __always_inline __u64 after(__u64 value)
{
	__u64 mask = config.weak_memory;

	asm("%0 &= 0" : "+r"(value));
	return value & mask;
}

/* The same value, of which the compiler knows nothing. The specialiser is not fooled. */
#define opaque(value)                         \
	({                                    \
		typeof(value) same = (value); \
		barrier_var(same);            \
		same;                         \
	})

#define hint(kind, value) asm volatile("if %0 == %1 goto +0" : : "r"((__u64)(value)), "i"(kind))

static __always_inline bool unlikely(bool holds)
{
	if (__builtin_expect(holds, 0))
		hint(HINT_COLD, 0);
	return holds;
}

static __always_inline bool likely(bool holds)
{
	return !unlikely(!holds);
}

static __always_inline __u64 loop_begin(__u64 count)
{
	hint(HINT_LOOP_BEGIN, count);
	return count;
}

static __always_inline __u64 loop_next(__u64 index)
{
	hint(HINT_LOOP_NEXT, index);
	return index + 1;
}

static __always_inline void loop_end(const __u64 *count)
{
	hint(HINT_LOOP_END, 0);
}

/* Counts @i from @first up to @end. The loader unrolls the loop if it can tell @end. */
#define for_each_unrolled(i, first, end)                                                        \
	for (__u64 i##_end __attribute__((cleanup(loop_end))) = loop_begin(end), (i) = (first); \
	     (i) < i##_end; (i) = loop_next(i))

/* For a loop that may stay rolled: the verifier of 6.1 follows only a constant bound. */
#define for_each_bounded(i, first, end, max) \
	for_each_unrolled(i, first, end)     \
		if (opaque(i) >= (max))      \
			break;               \
		else

/* BPF has no such instruction, so this is a load whose result nothing waits for. */
#define prefetch(x) hint(HINT_KEEP, READ_ONCE(x))

/* Has the loader allocate the function's registers anew, with one of them for @pointer. */
#define use_as_base(pointer) asm volatile("if %0 == %1 goto +0" : "+r"(pointer) : "i"(HINT_BASE))

/* Promises that those bits of the base's @field stay so, for the rest of this turn of a loop. */
#define assume_bits(base, field, mask, bits) \
	hint(HINT_FIELD, KNOWN_FIELD(offsetof(typeof(*(base)), field), mask, bits))
#define assume(base, field, value) \
	assume_bits(base, field, ~0U >> (32 - 8 * sizeof((base)->field)), value)

/* The entry of an array that has only one, at the cost of a global variable. */
#define map_value(map)                                   \
	({                                               \
		typeof((map).value) entry;               \
		asm("%0 = %1 ll\n\tif %0 == %2 goto +0"  \
		    : "=r"(entry)                        \
		    : "i"(&(map)), "i"(HINT_MAP_VALUE)); \
		entry;                                   \
	})

static __always_inline void *array_lookup(void *map, __u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}

static __always_inline bool uses(__u32 features)
{
	return config.features & features;
}
