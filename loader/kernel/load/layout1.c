#include "kernel/load/layout1.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

struct layout1_range6 {
	struct address first;
	__u32 groups;
	__u32 pad;
};

ASSERT_SIZE(struct layout1_range6, 24);

int layout1_complete(struct generation *gen)
{
	LIBBPF_OPTS(bpf_map_create_opts, mappable, .map_flags = BPF_F_MMAPABLE);

	gen->maps[MAP_SYNC_STATE] = bpf_map_create(BPF_MAP_TYPE_ARRAY, "sync_state", sizeof(__u32),
						   sizeof(struct sync_state), 1, &mappable);
	gen->maps[MAP_CONTROL] = bpf_map_create(BPF_MAP_TYPE_ARRAY, "control", sizeof(__u32),
						sizeof(struct control), 1, &mappable);
	return MIN(MIN(gen->maps[MAP_SYNC_STATE], gen->maps[MAP_CONTROL]), 0);
}

int layout1_read_lists(const struct generation *gen, struct lists *lists)
{
	const __u32 *counts = gen->manifest->layout1_lists.nr_ranges;
	size_t bytes4 = counts[0] * sizeof(struct range4);
	size_t bytes6 = counts[1] * sizeof(struct layout1_range6);
	struct range4 *ipv4 = array_map(gen->maps[MAP_LAYOUT1_RANGES4], bytes4);
	struct layout1_range6 *ipv6 = array_map(gen->maps[MAP_LAYOUT1_RANGES6], bytes6);
	int ret = ipv4 && ipv6 ? 0 : -errno;

	*lists = (struct lists){ must(calloc(counts[0] + 1, sizeof(*lists->ipv4))),
				 must(calloc(counts[1] + 1, sizeof(*lists->ipv6))), counts[0],
				 counts[1] };
	if (ipv4)
		memcpy(lists->ipv4, ipv4, bytes4);
	for (__u32 i = 0; ipv6 && i < counts[1]; i++)
		lists->ipv6[i] = (struct range6){ ipv6[i].first, ipv6[i].groups };
	for (int i = 0; i < MAX_GROUPS; i++)
		lists->entries[i] = gen->manifest->layout1_lists.entries[i];
	array_unmap(ipv4, bytes4);
	array_unmap(ipv6, bytes6);
	return ret;
}
