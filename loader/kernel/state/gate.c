#include "kernel/state/gate.h"

#include <sodium.h>

#include "kernel/bpf_util.h"

int gate_program(const struct generation *gen)
{
	return gen->aux_progs[AUX_GATE];
}

int gate_ask(int program, const struct gate_question *questions, int count,
	     struct gate_verdict *verdicts)
{
	struct gate_question answered[QUESTIONS_AT_ONCE];
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = questions,
		    .data_size_in = count * sizeof(*questions), .data_out = answered,
		    .data_size_out = sizeof(answered));
	int ret = bpf_prog_test_run_opts(program, &run);

	for (int i = 0; i < count; i++) {
		__u32 verdict = ret ? REASON_unmatched : answered[i].verdict;

		verdicts[i] = (struct gate_verdict){ .reason = (__u8)verdict,
						     .limit = (__u8)(verdict >> GATE_REFUSER_SHIFT),
						     .lacks_room = verdict == GATE_NO_ROOM,
						     .share = (__u8)(verdict >> GATE_SHARE_SHIFT) };
	}
	return ret;
}

void gate_derive_key(const struct generation *gen, __u8 *key, size_t size)
{
	crypto_generichash(key, size, (const __u8 *)"pass", 4, (const __u8 *)&gen->manifest->secret,
			   sizeof(gen->manifest->secret));
}
