#include "kernel/attach/tc_filter.h"

#include <errno.h>

#include "kernel/bpf_util.h"

/* Early, and still leaving room for filters that must come first. */
#define PRIORITY 10
#define FIRST_HANDLE 0x78646c

static struct bpf_tc_hook hook_of(const struct iface *iface, enum tc_filter which)
{
	return (struct bpf_tc_hook){ sizeof(struct bpf_tc_hook), iface->ifindex,
				     which == TC_EGRESS ? BPF_TC_EGRESS : BPF_TC_INGRESS };
}

/* The ID of the program in that filter, or 0. */
static __u32 query(struct bpf_tc_hook hook, enum tc_filter which)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = FIRST_HANDLE + which, .priority = PRIORITY);

	bpf_log_capture();
	return bpf_tc_query(&hook, &filter) ? 0 : filter.prog_id;
}

int tc_filter_add(const struct iface *iface, enum tc_filter which, int program, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .flags = BPF_TC_F_REPLACE,
		    .handle = FIRST_HANDLE + which, .priority = PRIORITY);
	const char *job = which == TC_EGRESS ? "follows flows" : "diverts";
	struct bpf_tc_hook hook = hook_of(iface, which);
	int ret;

	if (query(hook, which) == object_id(program))
		return false;
	/* If it fails because the qdisc is there, all is well; otherwise the next call says why. */
	bpf_tc_hook_create(&hook);
	bpf_log_capture();
	ret = bpf_tc_attach(&hook, &filter);
	if (ret)
		return error_set(err, ret, "cannot add the tc filter that %s: %s", job,
				 bpf_log_reason(ret));
	/* The older ingress qdisc takes egress filters for its own. */
	if (which != TC_EGRESS || !query(hook_of(iface, TC_DIVERT), which))
		return true;
	tc_filter_remove(iface, which);
	return error_set(err, -EEXIST,
			 "cannot add the tc filter that %s: %s has an ingress qdisc, which has no "
			 "egress side; put its filters on a clsact qdisc",
			 job, iface->name);
}

void tc_filter_remove(const struct iface *iface, enum tc_filter which)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = FIRST_HANDLE + which, .priority = PRIORITY);
	struct bpf_tc_hook hook = hook_of(iface, which);

	if (query(hook, which))
		bpf_tc_detach(&hook, &filter);
}
