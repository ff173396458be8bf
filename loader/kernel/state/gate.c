#include "kernel/state/gate.h"

#include <sodium.h>

#include "kernel/bpf_util.h"

int gate_program(const struct generation *gen)
{
	return gen->aux_progs[AUX_GATE];
}

int gate_ask(int program, const struct gate_question *question, struct gate_verdict *verdict)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = question, .data_size_in = sizeof(*question));
	int ret = bpf_prog_test_run_opts(program, &run);

	*verdict = (struct gate_verdict){ run.retval % (1 << GATE_REFUSER_SHIFT),
					  (int)(run.retval >> GATE_REFUSER_SHIFT) };
	return ret;
}

void gate_derive_key(const struct generation *gen, __u8 *key, size_t size)
{
	crypto_generichash(key, size, (const __u8 *)"pass", 4, (const __u8 *)&gen->manifest->secret,
			   sizeof(gen->manifest->secret));
}
