/* Running one instruction on what is known at load time, and rewriting it with that knowledge. */
#include <string.h>

#include "kernel/specialise/internal.h"

static bool value_meet(struct value *value, const struct value *other)
{
	if (!value->kind && !value->low.mask)
		return false;
	if (value->kind == other->kind && value->number == other->number &&
	    value->fd == other->fd && value->bytes == other->bytes &&
	    !memcmp(&value->low, &other->low, sizeof(value->low)))
		return false;
	*value = (struct value){};
	return true;
}

bool facts_meet(struct facts *facts, const struct facts *other)
{
	bool changed = false;

	for (int i = 0; i < MAX_BPF_REG; i++)
		changed |= value_meet(&facts->regs[i], &other->regs[i]);
	for (int i = 0; i < FRAME_SLOTS; i++)
		changed |= value_meet(&facts->slots[i], &other->slots[i]);
	for (int i = 0; i < MAX_KNOWN_FIELDS; i++) {
		if (facts->fields[i] && facts->fields[i] != other->fields[i]) {
			facts->fields[i] = 0;
			changed = true;
		}
	}
	return changed;
}

static struct value number(__u64 number)
{
	return (struct value){ VALUE_NUMBER, .number = number };
}

static bool fits_imm(__u64 number)
{
	return (__s64)number == (__s32)number;
}

/* Makes @op load a known value from nothing, so that whatever computed it may die. */
static void rematerialise(struct op *op, struct value value)
{
	__u8 dst = op->insn.dst_reg;

	op->high = 0;
	if (value.kind == VALUE_BASE) {
		op->insn = (struct bpf_insn){ value.number ? BPF_ALU64 | OP_LEA | BPF_X : MOVE, dst,
					      BASE_REG, .imm = value.number };
	} else if (value.kind == VALUE_MAP) {
		op->insn = (struct bpf_insn){ LD_IMM64, dst, BPF_PSEUDO_MAP_FD, .imm = value.fd };
	} else if (value.kind == VALUE_IN_MAP) {
		op->insn =
			(struct bpf_insn){ LD_IMM64, dst, BPF_PSEUDO_MAP_VALUE, .imm = value.fd };
		op->high = value.number;
	} else if (fits_imm(value.number)) {
		op->insn = (struct bpf_insn){ BPF_ALU64 | BPF_MOV, dst, .imm = value.number };
	} else if (!(value.number >> 32)) {
		op->insn = (struct bpf_insn){ BPF_ALU | BPF_MOV, dst, .imm = value.number };
	} else {
		op->insn = (struct bpf_insn){ LD_IMM64, dst, .imm = value.number };
		op->high = value.number >> 32;
	}
}

static struct value src_of(const struct facts *facts, struct bpf_insn insn)
{
	return insn_has_src(insn) ? facts->regs[insn.src_reg] : number((__s64)insn.imm);
}

static void use_imm(struct bpf_insn *insn, struct value src)
{
	if (insn_has_src(*insn) && src.kind == VALUE_NUMBER &&
	    (!insn_is_64bit(*insn) || fits_imm(src.number)))
		*insn = (struct bpf_insn){ insn->code & ~BPF_X, insn->dst_reg, .imm = src.number };
}

static bool is_pointer(struct value value)
{
	return value.kind == VALUE_IN_MAP || value.kind == VALUE_BASE;
}

static struct value offset_by(struct value pointer, __u64 bytes)
{
	pointer.number += bytes;
	return pointer;
}

static struct value alu_result(struct bpf_insn insn, struct value dst, struct value src)
{
	__u8 op = BPF_OP(insn.code);
	__u64 result;

	if (insn.code == MOVE)
		return src;
	if (op == BPF_ADD && insn_is_64bit(insn) && is_pointer(dst) && src.kind == VALUE_NUMBER)
		return offset_by(dst, src.number);
	if (op == BPF_ADD && insn_is_64bit(insn) && is_pointer(src) && dst.kind == VALUE_NUMBER)
		return offset_by(src, dst.number);
	/* Not `&= 0` as written: that is how the source makes one load wait for another. */
	if ((op == BPF_AND || op == BPF_MUL) && insn_has_src(insn) &&
	    ((dst.kind == VALUE_NUMBER && !dst.number) ||
	     (src.kind == VALUE_NUMBER && !src.number)))
		return number(0);
	if (src.kind == VALUE_NUMBER && (dst.kind == VALUE_NUMBER || op == BPF_MOV) &&
	    insn_compute(insn, dst.number, src.number, &result))
		return number(result);
	return bits_compute(insn, dst, src);
}

/* For an op whose result is unknown. Returns false if that result is its own operand. */
static bool alu_simplify(struct bpf_insn *insn, struct value src)
{
	__u8 op = BPF_OP(insn->code);
	bool shifts = op == BPF_LSH || op == BPF_RSH || op == BPF_ARSH;
	bool divides = op == BPF_DIV || op == BPF_MOD;

	/* The verifier refuses these as immediates. */
	if (src.kind != VALUE_NUMBER || (divides && !(__u32)src.number) ||
	    (shifts && src.number >= (insn_is_64bit(*insn) ? 64 : 32)))
		return true;
	use_imm(insn, src);
	if (!insn_is_64bit(*insn))
		return true;
	if (shifts || op == BPF_ADD || op == BPF_SUB || op == BPF_OR || op == BPF_XOR)
		return src.number;
	return !((op == BPF_MUL || op == BPF_DIV) && src.number == 1) &&
	       !(op == BPF_AND && src.number == ~0ULL);
}

static struct value wide_result(const struct op *op)
{
	switch (op->insn.src_reg) {
	case 0:
		return number((__u64)op->high << 32 | (__u32)op->insn.imm);
	case BPF_PSEUDO_MAP_FD:
		return (struct value){ VALUE_MAP, .fd = op->insn.imm };
	case BPF_PSEUDO_MAP_VALUE:
		return (struct value){ VALUE_IN_MAP, .fd = op->insn.imm, .number = op->high };
	default:
		return (struct value){};
	}
}

static struct value read_constant(const struct input_function *source, __u64 offset, int bytes)
{
	union {
		__u8 u8;
		__u16 u16;
		__u32 u32;
		__u64 u64;
	} read;

	if (offset > source->constants_bytes - bytes)
		return (struct value){};
	memcpy(&read, source->constants + offset, bytes);
	switch (bytes) {
	case 1:
		return number(read.u8);
	case 2:
		return number(read.u16);
	case 4:
		return number(read.u32);
	default:
		return number(read.u64);
	}
}

static struct value load_result(const struct input_function *source, int slot,
				const struct facts *facts, struct bpf_insn insn)
{
	struct value base = facts->regs[insn.src_reg], spilled;

	if (base.kind == VALUE_IN_MAP && base.fd == source->constants_fd)
		return read_constant(source, base.number + insn.off, insn_bytes(insn));
	if (base.kind == VALUE_BASE)
		return field_load(facts, base.number + insn.off, insn_bytes(insn));
	if (slot < 0 || facts->slots[slot].bytes != insn_bytes(insn))
		return (struct value){};
	spilled = facts->slots[slot];
	spilled.bytes = 0;
	return spilled;
}

static void store(int slot, struct facts *facts, struct bpf_insn *insn)
{
	bool from_reg = BPF_CLASS(insn->code) == BPF_STX;
	struct value value = from_reg ? facts->regs[insn->src_reg] : number((__s64)insn->imm);
	int bytes = insn_bytes(*insn);

	/* Linux 6.1 forgets the value of an immediate that is stored on the stack. */
	if (insn->dst_reg != BPF_REG_10 && value.kind == VALUE_NUMBER &&
	    (bytes < 8 || fits_imm(value.number)))
		*insn = (struct bpf_insn){ BPF_ST | BPF_MEM | BPF_SIZE(insn->code), insn->dst_reg,
					   .off = insn->off, .imm = value.number };
	if (slot < 0)
		return;
	if (slot && facts->slots[slot - 1].bytes == 8)
		facts->slots[slot - 1] = (struct value){};
	memset(&facts->slots[slot], 0, (bytes == 8 ? 2 : 1) * sizeof(value));
	if (bytes == 4 && value.kind == VALUE_NUMBER)
		value.number = (__u32)value.number;
	else if (bytes != 8 || !value.kind)
		return;
	value.bytes = bytes;
	facts->slots[slot] = value;
}

static void rebase(const struct facts *facts, struct bpf_insn *insn)
{
	bool loads = BPF_CLASS(insn->code) == BPF_LDX;
	struct value pointer = facts->regs[loads ? insn->src_reg : insn->dst_reg];
	__s64 offset = insn->off + (__s64)pointer.number;

	if (pointer.kind != VALUE_BASE || offset != (__s16)offset)
		return;
	insn->off = (__s16)offset;
	if (loads)
		insn->src_reg = BASE_REG;
	else
		insn->dst_reg = BASE_REG;
}

static void forget_results(struct facts *facts, struct bpf_insn insn)
{
	if (insn_is_call(insn))
		memset(facts->regs, 0, BPF_REG_6 * sizeof(*facts->regs));
	else if (insn.imm & BPF_FETCH)
		facts->regs[insn.imm == BPF_CMPXCHG ? BPF_REG_0 : insn.src_reg] = (struct value){};
}

bool fold_op(const struct input_function *source, int private_below, struct facts *facts,
	     struct op *op)
{
	struct bpf_insn *insn = &op->insn;
	struct value *dst = &facts->regs[insn->dst_reg];

	if (insn_hint(*insn) == HINT_KEEP || insn_is_exit(*insn))
		return true;
	if (insn_is_call(*insn) || insn_is_atomic(*insn)) {
		forget_results(facts, *insn);
		return true;
	}
	if (BPF_CLASS(insn->code) == BPF_ST || BPF_CLASS(insn->code) == BPF_STX) {
		store(insn_slot(*insn, private_below), facts, insn);
		rebase(facts, insn);
		return true;
	}
	if (insn_hint(*insn) == HINT_FIELD) {
		field_learn(facts, *dst);
		return false;
	}
	if (insn_hint(*insn) == HINT_BASE) {
		*dst = (struct value){ VALUE_BASE };
		*insn = (struct bpf_insn){ MOVE, BASE_REG, insn->dst_reg };
		return true;
	}

	if (insn_hint(*insn) == HINT_MAP_VALUE) {
		dst->kind = dst->kind == VALUE_MAP ? VALUE_IN_MAP : VALUE_UNKNOWN;
	} else if (insn->code == LD_IMM64) {
		*dst = wide_result(op);
	} else if (insn_is_alu(*insn)) {
		bool adds_to_zero = insn->code == (BPF_ALU64 | BPF_ADD | BPF_X) &&
				    dst->kind == VALUE_NUMBER && !dst->number;
		struct value src = src_of(facts, *insn);

		*dst = alu_result(*insn, *dst, src);
		if (!dst->kind && adds_to_zero)
			insn->code = MOVE;
		else if (!dst->kind)
			return alu_simplify(insn, src);
	} else {
		struct value loaded =
			load_result(source, insn_slot(*insn, private_below), facts, *insn);

		rebase(facts, insn);
		*dst = loaded;
	}
	if (dst->kind)
		rematerialise(op, *dst);
	return true;
}

enum branch fold_jump(const struct facts *facts, struct bpf_insn *insn)
{
	struct value dst = facts->regs[insn->dst_reg], src = src_of(facts, *insn);

	if (BPF_OP(insn->code) == BPF_JA)
		return BRANCH_ALWAYS;
	if (dst.kind == VALUE_NUMBER && src.kind == VALUE_NUMBER)
		return insn_jumps(*insn, dst.number, src.number) ? BRANCH_ALWAYS : BRANCH_NEVER;
	if (dst.kind == VALUE_NUMBER) {
		*insn = insn_mirrored(*insn);
		dst = src;
		src = facts->regs[insn->src_reg];
	}
	if (src.kind == VALUE_NUMBER && bits_differ(dst, src.number)) {
		if (BPF_OP(insn->code) == BPF_JEQ)
			return BRANCH_NEVER;
		if (BPF_OP(insn->code) == BPF_JNE)
			return BRANCH_ALWAYS;
	}
	use_imm(insn, src);
	return BRANCH_SOMETIMES;
}
