#include "kernel/tcp/containers.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/net_namespace.h>
#include <linux/rtnetlink.h>
#include <mntent.h>
#include <sched.h>
#include <string.h>

#include "base/util.h"
#include "kernel/netlink.h"

/* The kernel hands out the lowest free ID. */
#define MAX_NSIDS 4096

struct peers {
	__u32 ifindex;
	const struct generation *gen; /* or NULL */
	int count;
	bool unvisited[MAX_NSIDS];
	int home;
	bool denied; /* some namespace could not be opened */
	int (*visit)(void *context);
	void *context;
};

static __u32 nsid_in(const struct nlmsghdr *message, size_t header_bytes, int type)
{
	const struct nlattr *attribute = netlink_attr(message, header_bytes, type);

	return attribute ? mnl_attr_get_u32(attribute) : MAX_NSIDS;
}

static int on_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	__u32 nsid = nsid_in(message, sizeof(*link), IFLA_LINK_NETNSID);
	struct peers *peers = context;

	if (nsid < MAX_NSIDS && (__u32)link->ifi_index != peers->ifindex &&
	    (!peers->gen || generation_find_iface(peers->gen, link->ifi_index) < 0) &&
	    !peers->unvisited[nsid]) {
		peers->unvisited[nsid] = true;
		peers->count++;
	}
	return MNL_CB_OK;
}

static int find_peers(struct peers *peers)
{
	return netlink_dump(NETLINK_ROUTE, RTM_GETLINK, &(struct ifinfomsg){},
			    sizeof(struct ifinfomsg), on_link, peers);
}

bool containers_exist(__u32 ifindex)
{
	struct peers peers = { ifindex };

	return !find_peers(&peers) && peers.count;
}

static int on_nsid(const struct nlmsghdr *message, void *nsid)
{
	*(__u32 *)nsid = nsid_in(message, sizeof(struct rtgenmsg), NETNSA_NSID);
	return MNL_CB_OK;
}

static int visit_if_peer(struct peers *peers, const char *path)
{
	int ret = 0, netns = open(path, O_RDONLY | O_CLOEXEC);
	__u32 buffer[NETLINK_REQUEST_WORDS], nsid = MAX_NSIDS;
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);

	peers->denied |= netns < 0 && errno == EACCES;
	message->nlmsg_type = RTM_GETNSID;
	mnl_nlmsg_put_extra_header(message, sizeof(struct rtgenmsg));
	mnl_attr_put_u32(message, NETNSA_FD, netns);
	netlink_ask(NETLINK_ROUTE, message, NLM_F_ACK, on_nsid, &nsid);
	if (nsid < MAX_NSIDS && peers->unvisited[nsid]) {
		peers->unvisited[nsid] = false;
		peers->count--;
		ret = setns(netns, CLONE_NEWNET) ? -errno : peers->visit(peers->context);
		ret = setns(peers->home, CLONE_NEWNET) ? -errno : ret;
	}
	close_fd(&netns);
	return ret;
}

int containers_visit(const struct generation *gen, int (*visit)(void *context), void *context)
{
	struct peers peers = { .gen = gen,
			       .home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC),
			       .visit = visit,
			       .context = context };
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	const struct mntent *mount;
	int ret = find_peers(&peers);
	glob_t processes = {};

	while (!ret && peers.count && mounts && (mount = getmntent(mounts)))
		if (!strcmp(mount->mnt_type, "nsfs"))
			ret = visit_if_peer(&peers, mount->mnt_dir);
	if (peers.count)
		glob("/proc/[0-9]*/ns/net", GLOB_NOSORT, NULL, &processes);
	for (size_t i = 0; !ret && peers.count && i < processes.gl_pathc; i++)
		ret = visit_if_peer(&peers, processes.gl_pathv[i]);
	globfree(&processes);
	if (mounts)
		endmntent(mounts);
	close_fd(&peers.home);
	return ret ?: peers.count && peers.denied ? -EACCES : 0;
}
