/* Values of which only some bits are known: a packet's flags, and what is tested of them. */
#include <endian.h>

#include "kernel/specialise/internal.h"

#define ALL_BITS 0xffffffffU

/* For a value whose upper half is 0. */
static struct value value_of(struct known_bits low)
{
	if (low.mask == ALL_BITS)
		return (struct value){ VALUE_NUMBER, .number = low.bits };
	return (struct value){ .low = { low.mask, low.bits & low.mask } };
}

static struct known_bits bits_of(struct value value)
{
	if (value.kind == VALUE_NUMBER)
		return (struct known_bits){ ALL_BITS, value.number };
	return value.low;
}

void field_learn(struct facts *facts, struct value field)
{
	int free = 0;

	if (field.kind != VALUE_NUMBER || BYTE_ORDER != LITTLE_ENDIAN)
		return;
	while (free < MAX_KNOWN_FIELDS && facts->fields[free])
		free++;
	if (free < MAX_KNOWN_FIELDS)
		facts->fields[free] = field.number;
}

struct value field_load(const struct facts *facts, __u64 offset, int bytes)
{
	struct known_bits low = { .mask = bytes < 4 ? ALL_BITS << 8 * bytes : 0 };
	__u32 loaded = ~low.mask;

	/* The compiler may load only the bytes of a field that it needs. */
	for (const __u64 *it = facts->fields; bytes <= 4 && it < facts->fields + MAX_KNOWN_FIELDS;
	     it++) {
		__u64 skipped = offset - KNOWN_FIELD_OFFSET(*it);

		if (!*it || skipped >= sizeof(__u32))
			continue;
		low.mask |= KNOWN_FIELD_MASK(*it) >> 8 * skipped & loaded;
		low.bits |= KNOWN_FIELD_BITS(*it) >> 8 * skipped & loaded;
	}
	return low.mask & loaded ? value_of(low) : (struct value){};
}

struct value bits_compute(struct bpf_insn insn, struct value dst, struct value src)
{
	struct known_bits a = bits_of(dst), b = bits_of(src);
	bool clears_upper_half =
		!insn_is_64bit(insn) || (src.kind == VALUE_NUMBER && src.number <= ALL_BITS);

	if (!clears_upper_half)
		return (struct value){};
	if (BPF_OP(insn.code) == BPF_MOV)
		return value_of(b);
	if (BPF_OP(insn.code) != BPF_AND || !(dst.low.mask | src.low.mask))
		return (struct value){};
	return value_of((struct known_bits){
		(a.mask & b.mask) | (a.mask & ~a.bits) | (b.mask & ~b.bits), a.bits & b.bits });
}

bool bits_differ(struct value value, __u64 number)
{
	return (value.low.bits ^ number) & value.low.mask;
}
