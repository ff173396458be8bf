#include "tests/support/verifier.h"

#include <bpf/bpf.h>
#include <string.h>

#include "tests/support/rig.h"

/* A program as the kernel runs it, after the verifier has removed dead code. */
struct xlated {
	struct bpf_prog_info info;
	struct bpf_insn *insns;
	struct bpf_func_info *funcs; /* in order of their first instruction */
	int *frames;		     /* for each function, or 0 until that is known */
	int insn_count, func_count;
};

struct generation *verifier_load(struct policy *policy)
{
	struct lists lists = {};
	struct load_opts opts = { .policy = policy, .lists = &lists };
	struct generation *gen = NULL;
	struct error err;
	int ret = lists_load(policy, &lists, &err) ?: generation_load(&opts, &gen, &err);

	lists_free(&lists);
	policy_free(policy);
	if (ret)
		fail_msg("%s", err.text);
	return gen;
}

static void xlated_read(int program, struct xlated *prog)
{
	struct bpf_prog_info arrays;
	__u32 size = sizeof(arrays);

	*prog = (struct xlated){};
	assert_int_equal(bpf_obj_get_info_by_fd(program, &prog->info, &size), 0);
	prog->insn_count = prog->info.xlated_prog_len / sizeof(*prog->insns);
	prog->func_count = prog->info.nr_func_info;
	assert_true(prog->insn_count && prog->func_count);
	prog->insns = must(calloc(prog->insn_count, sizeof(*prog->insns)));
	prog->funcs = must(calloc(prog->func_count, sizeof(*prog->funcs)));
	prog->frames = must(calloc(prog->func_count, sizeof(*prog->frames)));

	memset(&arrays, 0, sizeof(arrays));
	arrays.xlated_prog_len = prog->info.xlated_prog_len;
	arrays.xlated_prog_insns = (uintptr_t)prog->insns;
	arrays.nr_func_info = prog->func_count;
	arrays.func_info_rec_size = sizeof(*prog->funcs);
	arrays.func_info = (uintptr_t)prog->funcs;
	assert_int_equal(bpf_obj_get_info_by_fd(program, &arrays, &size), 0);
	if (!arrays.xlated_prog_insns)
		fail_msg("the kernel hides the instructions of %s", prog->info.name);
}

static void xlated_free(struct xlated *prog)
{
	free(prog->insns);
	free(prog->funcs);
	free(prog->frames);
}

static bool loads_pseudo(const struct bpf_insn *insn, int kind)
{
	return insn->code == (BPF_LD | BPF_IMM | BPF_DW) && insn->src_reg == kind;
}

/* The function that instruction @at calls, or names as a callback; or -1. */
static int callee_at(const struct xlated *prog, int at)
{
	const struct bpf_insn *insn = &prog->insns[at];
	bool call = insn->code == (BPF_JMP | BPF_CALL) && insn->src_reg == BPF_PSEUDO_CALL;

	if (!call && !loads_pseudo(insn, BPF_PSEUDO_FUNC))
		return -1;
	for (int func = 1; func < prog->func_count; func++) {
		int distance = (int)prog->funcs[func].insn_off - at - 1;

		if (!call && insn->imm == distance)
			return func;
		/* A call holds the callee's number and distance, in an order that varies. */
		if (call && ((insn->imm == func && insn->off == (__s16)distance) ||
			     (insn->off == func && insn->imm == distance)))
			return func;
	}
	/* With the JIT off, the kernel has 16 bits for the distance of a call. */
	fail_msg("%s: instruction %d (off %d, imm %d) leads too far, or to no function",
		 prog->info.name, at, insn->off, insn->imm);
	return -1;
}

/* The longest chain of calls from @func, itself included. The verifier allows no cycle. */
static int call_frames(struct xlated *prog, int func) // NOLINT(misc-no-recursion)
{
	int end = func + 1 < prog->func_count ? (int)prog->funcs[func + 1].insn_off
					      : prog->insn_count;
	int deepest = 0;

	if (prog->frames[func])
		return prog->frames[func];
	for (int at = prog->funcs[func].insn_off; at < end; at++) {
		int callee = callee_at(prog, at);
		int frames = callee < 0 ? 0 : call_frames(prog, callee);

		deepest = MAX(deepest, frames);
	}
	return prog->frames[func] = 1 + deepest;
}

static __u32 referenced_maps(const struct xlated *prog)
{
	__s32 *ids = must(calloc(prog->insn_count, sizeof(*ids)));
	__u32 count = 0;

	for (int at = 0; at < prog->insn_count; at++) {
		const struct bpf_insn *insn = &prog->insns[at];
		__u32 seen = 0;

		if (!loads_pseudo(insn, BPF_PSEUDO_MAP_FD) &&
		    !loads_pseudo(insn, BPF_PSEUDO_MAP_VALUE))
			continue;
		while (seen < count && ids[seen] != insn->imm)
			seen++;
		if (seen == count)
			ids[count++] = insn->imm;
	}
	free(ids);
	return count;
}

static int exceeds(const struct xlated *prog, const char *what, __u32 used, __u32 most)
{
	/* Every program has some of each, so 0 means that the measure is broken. */
	if (!most || (used && used <= most))
		return 0;
	print_error("%s: %u %s, expected 1 to %u\n", prog->info.name, used, what, most);
	return 1;
}

static int count_excesses(int program, struct map_limits maps)
{
	__u32 frames, referenced;
	struct xlated prog;
	int excesses;

	xlated_read(program, &prog);
	frames = call_frames(&prog, 0);
	referenced = referenced_maps(&prog);
	print_message("%s: %d instructions, %u verified, %u frames, %u maps bound, %u referenced\n",
		      prog.info.name, prog.insn_count, prog.info.verified_insns, frames,
		      prog.info.nr_map_ids, referenced);
	excesses = exceeds(&prog, "instructions verified", prog.info.verified_insns,
			   MAX_VERIFIED_INSNS - 1);
	excesses += exceeds(&prog, "call frames", frames, MAX_CALL_FRAMES);
	excesses += exceeds(&prog, "maps bound", prog.info.nr_map_ids, maps.bound);
	excesses += exceeds(&prog, "maps referenced", referenced, maps.referenced);
	xlated_free(&prog);
	return excesses;
}

int verifier_count_excesses(const struct generation *gen, struct map_limits maps)
{
	int excesses = count_excesses(gen->program, maps);

	for (int i = 0; i < AUX_PROG_COUNT; i++)
		if (gen->manifest->aux_prog_ids[i])
			excesses += count_excesses(gen->aux_progs[i], (struct map_limits){});
	return excesses;
}
