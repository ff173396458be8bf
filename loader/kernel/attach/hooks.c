#include "kernel/attach/hooks.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/tcp/conn_resync.h"

/* Early, and still leaving room for filters that must come first. */
#define FILTER_PRIORITY 10
#define FILTER_HANDLE 0x78646c

static int open_root_cgroup(struct error *err)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	int fd = -1;

	while (mounts && fd < 0 && (mount = getmntent(mounts)))
		if (!strcmp(mount->mnt_type, "cgroup2"))
			fd = open(mount->mnt_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (mounts)
		endmntent(mounts);
	return fd >= 0 ? fd
		       : error_set(
				 err, -ENOENT,
				 "the policy needs to see TCP handshakes, and so a mounted cgroup2 "
				 "filesystem");
}

static int sockops_link(const struct pins *pins, int program, struct error *err)
{
	int cgroup = open_root_cgroup(err), hook, ret;

	if (cgroup < 0)
		return cgroup;
	hook = bpf_link_create(program, cgroup, BPF_CGROUP_SOCK_OPS, NULL);
	ret = hook < 0 ? hook : pins_put(pins, PIN_SOCKOPS, hook);
	close_fd(&hook);
	close_fd(&cgroup);
	return ret ? error_system(err, ret, "cannot attach to the root cgroup") : 0;
}

static int sockops_add(const struct pins *pins, const struct generation *gen, struct error *err)
{
	int hook = pins_get(pins, PIN_SOCKOPS), program = gen->aux_progs[AUX_SOCKOPS], ret;
	struct bpf_link_info info = {};
	__u32 len = sizeof(info);

	if (hook < 0)
		return sockops_link(pins, program, err) ?: conn_resync_all(gen, err);
	ret = bpf_obj_get_info_by_fd(hook, &info, &len);
	if (!ret && info.prog_id != object_id(program))
		ret = bpf_link_update(hook, program, NULL);
	close(hook);
	if (ret)
		return error_system(err, ret, "cannot replace the program on the root cgroup");
	return info.prog_id == object_id(program) ? 0 : conn_resync_all(gen, err);
}

/* The ID of the program in our tc filter, or 0. */
static __u32 filter_query(const struct bpf_tc_hook *hook)
{
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = FILTER_HANDLE, .priority = FILTER_PRIORITY);

	bpf_log_capture();
	return bpf_tc_query(hook, &filter) ? 0 : filter.prog_id;
}

static int filter_add(const struct iface *iface, int program, struct error *err)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = iface->ifindex, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .flags = BPF_TC_F_REPLACE,
		    .handle = FILTER_HANDLE, .priority = FILTER_PRIORITY);
	int ret;

	if (filter_query(&hook) == object_id(program))
		return 0;
	/* If it fails because the qdisc is there, all is well; otherwise the next call says why. */
	bpf_tc_hook_create(&hook);
	bpf_log_capture();
	ret = bpf_tc_attach(&hook, &filter);
	return ret ? error_set(err, ret, "cannot add the tc filter that diverts: %s",
			       bpf_log_reason(ret))
		   : 0;
}

/* The qdisc stays: empty it does nothing, and others may have added filters to it. */
static void filter_remove(const struct iface *iface)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = iface->ifindex, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = FILTER_HANDLE, .priority = FILTER_PRIORITY);

	if (filter_query(&hook))
		bpf_tc_detach(&hook, &filter);
}

int hooks_add(const struct pins *pins, const struct iface *iface, const struct generation *gen,
	      struct error *err)
{
	int ret = 0;

	for (int i = 0; !ret && i < AUX_PROG_COUNT; i++)
		if (gen->aux_progs[i] >= 0)
			ret = pins_keep_aux_prog(pins, gen->aux_progs[i], err);
	if (!ret && gen->aux_progs[AUX_SOCKOPS] >= 0)
		ret = sockops_add(pins, gen, err);
	if (!ret && gen->aux_progs[AUX_DIVERT] >= 0)
		ret = filter_add(iface, gen->aux_progs[AUX_DIVERT], err);
	return ret;
}

void hooks_prune(const struct pins *pins, const struct iface *iface, const struct generation *gen,
		 const struct generation *fallback)
{
	if (iface && (!gen || gen->aux_progs[AUX_DIVERT] < 0))
		filter_remove(iface);
	if (!gen || gen->aux_progs[AUX_SOCKOPS] < 0)
		pins_remove(pins, PIN_SOCKOPS);
	pins_prune_aux_progs(pins, gen, fallback);
}
