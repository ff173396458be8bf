/* Attach a program that passes everything: someone else's program on the hook. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/if_link.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	static const struct bpf_insn pass[] = {
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = XDP_PASS },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	__u32 flags;
	int fd;

	if (argc != 3) {
		fputs("usage: xdp_pass INTERFACE native|generic\n", stderr);
		return 2;
	}
	flags = strcmp(argv[2], "native") == 0 ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
	fd = bpf_prog_load(BPF_PROG_TYPE_XDP, "bystander", "Dual MIT/GPL", pass,
			   sizeof(pass) / sizeof(pass[0]), NULL);
	if (fd < 0 || bpf_xdp_attach((int)if_nametoindex(argv[1]), fd, flags, NULL)) {
		perror("xdp_pass");
		return 1;
	}
	return 0;
}
