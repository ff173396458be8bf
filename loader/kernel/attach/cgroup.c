/*
 * The programs on the root cgroup: sockops, and the two that note bound ports. A link would end
 * with its pin, and so with bpffs, and leave counted connections that never close. So each is
 * attached directly, and names its owner.
 */
#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "kernel/attach/hooks.h"
#include "kernel/bpf_util.h"
#include "kernel/tcp/sock_diag.h"

#define OWNER_NAME "xdplimit_owner"
#define MAX_CGROUP_PROGS 256

struct owner {
	__u64 identity;
	__u64 program_id;
};

static const enum bpf_attach_type hooks[] = {
	[AUX_BIND_IPV4] = BPF_CGROUP_INET4_POST_BIND,
	[AUX_BIND_IPV6] = BPF_CGROUP_INET6_POST_BIND,
	[AUX_SOCKOPS] = BPF_CGROUP_SOCK_OPS,
};

struct cgroup {
	int fd;
	enum aux_prog which; /* program, and so which of its hooks */
	bool is_root;	     /* of the whole host, and not only of a cgroup namespace */
	char path[PATH_MAX];
};

static int cgroup_open(struct cgroup *cgroup, enum aux_prog which, struct error *err)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;

	*cgroup = (struct cgroup){ .fd = -1, .which = which };
	while (mounts && !cgroup->is_root && (mount = getmntent(mounts))) {
		int fd = strcmp(mount->mnt_type, "cgroup2")
				 ? -1
				 : open(mount->mnt_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

		/* A later mount may hide this one. Every cgroup but the root has a type. */
		if (fd >= 0 && !faccessat(fd, "cgroup.controllers", F_OK, 0)) {
			cgroup->is_root = faccessat(fd, "cgroup.type", F_OK, 0);
			if (cgroup->is_root || cgroup->fd < 0) {
				close_fd(&cgroup->fd);
				cgroup->fd = fd;
				snprintf(cgroup->path, sizeof(cgroup->path), "%s", mount->mnt_dir);
				continue;
			}
		}
		close_fd(&fd);
	}
	if (mounts)
		endmntent(mounts);
	if (cgroup->fd < 0)
		return error_set(err, -ENOENT,
				 "the policy needs to see TCP handshakes, and so a mounted cgroup2 "
				 "filesystem");
	return 0;
}

/* A cgroup's ID is its directory's inode number. */
static bool cgroup_holds(const struct cgroup *cgroup, __u64 id)
{
	FTS *tree = must(fts_open((char *[]){ (char *)cgroup->path, NULL },
				  FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL));
	const FTSENT *entry;

	while ((entry = fts_read(tree)) &&
	       (entry->fts_info != FTS_D || entry->fts_statp->st_ino != id))
		continue;
	fts_close(tree);
	return entry;
}

struct reach {
	const struct cgroup *cgroup;
	struct error *err;
};

static int check_listener(const struct inet_diag_msg *socket, void *context)
{
	const struct reach *reach = context;

	if (cgroup_holds(reach->cgroup, socket_cgroup_id(socket)))
		return 0;
	return error_set(reach->err, -EXDEV,
			 "the policy needs to see TCP handshakes, and the listener on port %u is "
			 "outside this cgroup namespace; run xdplimit in the host's",
			 ntohs(socket->id.idiag_sport));
}

static int check_reach(const struct cgroup *cgroup, struct error *err)
{
	return !cgroup->is_root && sock_diag_walk(BPF_TCP_LISTEN, check_listener,
						  &(struct reach){ cgroup, err }) == -EXDEV
		       ? -EXDEV
		       : 0;
}

bool sockops_is_needed(const struct generation *gen)
{
	return policy_features(gen->policy) & FEATURES_WITH_SOCKETS;
}

int sockops_check(struct error *err)
{
	struct cgroup cgroup;
	int ret = cgroup_open(&cgroup, AUX_SOCKOPS, err) ?: check_reach(&cgroup, err);

	close_fd(&cgroup.fd);
	return ret;
}

static __u32 query(const struct cgroup *cgroup, __u32 flags, __u32 ids[MAX_CGROUP_PROGS])
{
	__u32 count = MAX_CGROUP_PROGS;

	return bpf_prog_query(cgroup->fd, hooks[cgroup->which], flags, NULL, ids, &count) ? 0
											  : count;
}

static bool is_attached(const struct cgroup *cgroup, __u32 flags, __u32 id)
{
	__u32 ids[MAX_CGROUP_PROGS], count = query(cgroup, flags, ids);

	while (count && ids[count - 1] != id)
		count--;
	return count;
}

/* Zeros for a program that is not ours, or was never attached. */
static struct owner owner_of(int program)
{
	struct owner owner = {};
	void *stored = NULL;

	if (!bound_value_read(program, OWNER_NAME, sizeof(owner), &stored) && stored)
		memcpy(&owner, stored, sizeof(owner));
	free(stored);
	return owner;
}

static bool is_orphan(struct owner owner)
{
	int program = bpf_prog_get_fd_by_id(owner.program_id);
	bool gone = program == -ENOENT;

	close_fd(&program);
	return gone;
}

/* Removes the orphans. Returns a program of the state @identity, or -1. */
static int sweep(const struct cgroup *cgroup, __u64 identity)
{
	__u32 ids[MAX_CGROUP_PROGS], count = query(cgroup, 0, ids);
	int found = -1;

	for (__u32 i = 0; i < count; i++) {
		int program = bpf_prog_get_fd_by_id(ids[i]);
		struct owner owner = owner_of(program);

		if (owner.program_id && owner.identity == identity && found < 0) {
			found = program;
			continue;
		}
		/* One that a link holds as well is listed twice. */
		if (owner.program_id && ids[i] != object_id(found) &&
		    (owner.identity == identity || is_orphan(owner)))
			bpf_prog_detach2(program, cgroup->fd, hooks[cgroup->which]);
		close_fd(&program);
	}
	return found;
}

static int attach(const struct cgroup *cgroup, const struct generation *gen, struct error *err)
{
	int old = sweep(cgroup, gen->identity), program = gen->aux_progs[cgroup->which], ret = 0;
	LIBBPF_OPTS(bpf_prog_attach_opts, opts,
		    .flags = BPF_F_ALLOW_MULTI | (old < 0 ? 0 : BPF_F_REPLACE),
		    .replace_prog_fd = MAX(old, 0));
	struct owner owner = { gen->identity, gen->id };

	if (cgroup->which == AUX_SOCKOPS)
		gen->sync_state->missed_closes |= old < 0;
	if (!owner_of(program).program_id)
		ret = bound_value_write(program, OWNER_NAME, &owner, sizeof(owner));
	ret = ret ?: bpf_prog_attach_opts(program, cgroup->fd, hooks[cgroup->which], &opts);
	close_fd(&old);
	return ret ? error_system(err, ret, "cannot attach to the root cgroup") : true;
}

int cgroup_prog_add(const struct generation *gen, enum aux_prog which, struct error *err)
{
	__u32 id = object_id(gen->aux_progs[which]);
	struct cgroup cgroup;
	int ret = cgroup_open(&cgroup, which, err);

	/* One that is further up than we can see has a wider reach than we could give it. */
	if (!ret && is_attached(&cgroup, 0, id))
		ret = check_reach(&cgroup, err);
	else if (!ret && !is_attached(&cgroup, BPF_F_QUERY_EFFECTIVE, id))
		ret = check_reach(&cgroup, err) ?: attach(&cgroup, gen, err);
	close_fd(&cgroup.fd);
	return ret;
}

void cgroup_prog_remove(__u64 identity, enum aux_prog which)
{
	struct error ignored;
	struct cgroup cgroup;
	int program = cgroup_open(&cgroup, which, &ignored) ? -1 : sweep(&cgroup, identity);

	if (program >= 0)
		bpf_prog_detach2(program, cgroup.fd, hooks[which]);
	close_fd(&program);
	close_fd(&cgroup.fd);
}
