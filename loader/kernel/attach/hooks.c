#include "kernel/attach/hooks.h"

#include <errno.h>
#include <fcntl.h>

#include "base/util.h"
#include "kernel/attach/driver.h"
#include "kernel/bpf_util.h"
#include "kernel/device/vlan_strip.h"

/* Early, and still leaving room for filters that must come first. */
#define TC_PRIORITY 10
#define TC_FIRST_HANDLE 0x78646c

/* Our two filters on an interface's clsact qdisc. */
enum tc_filter {
	TC_DIVERT, /* at ingress */
	TC_EGRESS,
};

static struct bpf_tc_hook tc_hook_of(const struct iface *iface, enum tc_filter which)
{
	return (struct bpf_tc_hook){ sizeof(struct bpf_tc_hook), iface->ifindex,
				     which == TC_EGRESS ? BPF_TC_EGRESS : BPF_TC_INGRESS };
}

/* The ID of the program in that filter, or 0. */
static __u32 tc_query(struct bpf_tc_hook hook, enum tc_filter which)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = TC_FIRST_HANDLE + which,
		    .priority = TC_PRIORITY);

	bpf_log_capture();
	return bpf_tc_query(&hook, &filter) ? 0 : filter.prog_id;
}

/* The qdisc stays: empty it does nothing, and others may have added filters to it. */
static void tc_filter_remove(const struct iface *iface, enum tc_filter which)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = TC_FIRST_HANDLE + which,
		    .priority = TC_PRIORITY);
	struct bpf_tc_hook hook = tc_hook_of(iface, which);

	if (tc_query(hook, which))
		bpf_tc_detach(&hook, &filter);
}

/* Returns whether @program was not there yet, or a negative errno. */
static int tc_filter_add(const struct iface *iface, enum tc_filter which, int program,
			 struct error *err)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .flags = BPF_TC_F_REPLACE,
		    .handle = TC_FIRST_HANDLE + which, .priority = TC_PRIORITY);
	const char *job = which == TC_EGRESS ? "follows flows" : "diverts";
	struct bpf_tc_hook hook = tc_hook_of(iface, which);
	int ret;

	if (tc_query(hook, which) == object_id(program))
		return false;
	/* If it fails because the qdisc is there, all is well; otherwise the next call says why. */
	bpf_tc_hook_create(&hook);
	bpf_log_capture();
	ret = bpf_tc_attach(&hook, &filter);
	if (ret)
		return error_set(err, ret, "cannot add the tc filter that %s: %s", job,
				 bpf_log_reason(ret));
	/* The older ingress qdisc takes egress filters for its own. */
	if (which != TC_EGRESS || !tc_query(tc_hook_of(iface, TC_DIVERT), which))
		return true;
	tc_filter_remove(iface, which);
	return error_set(err, -EEXIST,
			 "cannot add the tc filter that %s: %s has an ingress qdisc, which has no "
			 "egress side; put its filters on a clsact qdisc",
			 job, iface->name);
}

static int lookup_add(const struct pins *pins, int program, struct error *err)
{
	int link = pins_get(pins, PIN_SK_LOOKUP), netns = -1, ret = 0;
	struct bpf_link_info info = {};
	__u32 len = sizeof(info);

	if (link < 0) {
		netns = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
		link = bpf_link_create(program, netns, BPF_SK_LOOKUP, NULL);
		ret = link < 0 ? link : pins_put(pins, PIN_SK_LOOKUP, link);
	} else if (bpf_obj_get_info_by_fd(link, &info, &len) ||
		   info.prog_id != object_id(program)) {
		ret = bpf_link_update(link, program, NULL);
	}
	close_fd(&link);
	close_fd(&netns);
	if (ret)
		return error_system(err, ret, "cannot attach the sk_lookup program that diverts");
	return 0;
}

/* Without these, a new port is only noticed later under the fastest floods. So they may fail. */
static void bind_progs_add(const struct generation *gen)
{
	struct error ignored;

	for (enum aux_prog bind = AUX_BIND_IPV4; bind <= AUX_BIND_IPV6; bind++)
		if (gen->aux_progs[bind] >= 0)
			cgroup_prog_add(gen, bind, &ignored);
}

int hooks_add(const struct pins *pins, const struct iface *iface, const struct generation *gen,
	      bool *recount, struct error *err)
{
	int ret = 0;

	gen->control->newest = gen->manifest->generation;
	/* These need no pin, and so are put right even where there can be none. */
	bind_progs_add(gen);
	if (gen->aux_progs[AUX_SOCKOPS] >= 0) {
		ret = cgroup_prog_add(gen, AUX_SOCKOPS, err);
		*recount |= ret > 0;
		/* Without it, a listener behind NAT only gets no SYN cookies of ours. */
		if (ret < 0 && !sockops_is_needed(gen))
			ret = 0;
	}
	if (ret >= 0 && gen->aux_progs[AUX_DIVERT] >= 0) {
		ret = tc_filter_add(iface, TC_DIVERT, gen->aux_progs[AUX_DIVERT], err);
		if (ret > 0)
			gen->sync_state->unsteered = 0;
	}
	if (ret >= 0 && gen->aux_progs[AUX_EGRESS] >= 0) {
		ret = tc_filter_add(iface, TC_EGRESS, gen->aux_progs[AUX_EGRESS], err);
		/* Health fails while it is missing. */
		if (ret)
			gen->sync_state->unanswered_ns = ret < 0;
		*recount |= ret > 0;
	}
	ret = MIN(ret, 0);
	for (int i = 0; !ret && i < AUX_PROG_COUNT; i++)
		if (gen->aux_progs[i] >= 0)
			ret = pins_keep_aux_prog(pins, gen->aux_progs[i], err);
	if (!ret && gen->aux_progs[AUX_SK_LOOKUP] >= 0)
		ret = lookup_add(pins, gen->aux_progs[AUX_SK_LOOKUP], err);
	return ret;
}

void hooks_prune(const struct pins *pins, const struct iface *iface, const struct generation *gen,
		 const struct generation *fallback)
{
	/* Layout 1 has its sockops program behind a link, which stays if a migration fails. */
	bool keeps_link = generation_needs_migration(gen) && pins_id(pins, PIN_SOCKOPS);

	if (gen->aux_progs[AUX_DIVERT] < 0)
		tc_filter_remove(iface, TC_DIVERT);
	if (gen->aux_progs[AUX_EGRESS] < 0)
		tc_filter_remove(iface, TC_EGRESS);
	if (gen->aux_progs[AUX_SK_LOOKUP] < 0)
		pins_remove(pins, PIN_SK_LOOKUP);
	if (gen->aux_progs[AUX_SOCKOPS] < 0 || keeps_link)
		cgroup_prog_remove(gen->identity, AUX_SOCKOPS);
	for (enum aux_prog bind = AUX_BIND_IPV4; bind <= AUX_BIND_IPV6; bind++)
		if (gen->aux_progs[bind] < 0)
			cgroup_prog_remove(gen->identity, bind);
	if (!keeps_link)
		pins_remove(pins, PIN_SOCKOPS);
	pins_prune_aux_progs(pins, gen, fallback);
}

void hooks_remove(const struct iface *iface, __u64 identity)
{
	if (iface) {
		tc_filter_remove(iface, TC_DIVERT);
		tc_filter_remove(iface, TC_EGRESS);
		driver_resume_offloads(iface);
	}
	vlan_strip_restore(iface ? iface->ifindex : 0);
	for (enum aux_prog which = AUX_BIND_IPV4; which <= AUX_SOCKOPS; which++)
		cgroup_prog_remove(identity, which);
}
