/* Puts a program that accepts every packet on an interface's tcx hook, or in a tc filter. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/pkt_cls.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

/* Linux 6.6 added it. */
#define TCX_INGRESS 46

int main(int argc, char **argv)
{
	const struct bpf_insn code[] = { { BPF_ALU64 | BPF_MOV | BPF_K, .imm = TC_ACT_OK },
					 { BPF_JMP | BPF_EXIT } };
	int program = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "accept_all", "MIT", code, 2, NULL),
	    ret;
	LIBBPF_OPTS(bpf_tc_hook, hook, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .priority = 1);

	if (argc != 3) {
		fputs("usage: tc_pass IF tcx|tc\n", stderr);
		return 2;
	}
	hook.ifindex = (int)if_nametoindex(argv[1]);
	ret = strcmp(argv[2], "tcx") ? bpf_tc_attach(&hook, &filter)
				     : bpf_prog_attach(program, hook.ifindex, TCX_INGRESS, 0);
	if (ret)
		fprintf(stderr, "tc_pass: %s\n", strerror(-ret));
	return !!ret;
}
