#include "kernel/attach/iface.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_link.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

const char *mode_name(enum mode mode)
{
	static const char *const names[] = { "auto", "native", "generic" };

	return names[mode];
}

static int describe(int sock, struct link *link)
{
	socklen_t len = sizeof(link->netns_cookie);
	struct ifreq request = {};

	memcpy(request.ifr_name, link->name, sizeof(link->name));
	if (ioctl(sock, SIOCGIFINDEX, &request))
		return -errno;
	link->ifindex = request.ifr_ifindex;
	if (ioctl(sock, SIOCGIFMTU, &request))
		return -errno;
	link->frame_bytes = request.ifr_mtu + ETH_HLEN;
	if (ioctl(sock, SIOCGIFHWADDR, &request))
		return -errno;
	link->ethernet = request.ifr_hwaddr.sa_family == ARPHRD_ETHER ||
			 request.ifr_hwaddr.sa_family == ARPHRD_LOOPBACK;
	return getsockopt(sock, SOL_SOCKET, SO_NETNS_COOKIE, &link->netns_cookie, &len) ? -errno
											: 0;
}

int link_query(struct link *link)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, hook);
	int ret = bpf_xdp_query(link->ifindex, 0, &hook);

	link->program_id = hook.drv_prog_id ?: hook.skb_prog_id;
	link->mode = hook.drv_prog_id ? MODE_NATIVE : MODE_GENERIC;
	return ret;
}

int link_find(const char *name, struct link *link, struct error *err)
{
	int sock, ret;

	*link = (struct link){};
	/* The ioctls would read "eth0:1" as eth0, and the name becomes part of a path. */
	if (!*name || strlen(name) >= sizeof(link->name) || strpbrk(name, "/: \t\n"))
		return error_set(err, -EINVAL, "%s: no such interface", name);
	memcpy(link->name, name, strlen(name));

	sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	ret = sock < 0 ? -errno : describe(sock, link);
	close_fd(&sock);
	if (ret == -ENODEV)
		return error_set(err, ret, "%s: no such interface", name);
	ret = ret ?: link_query(link);
	return ret ? error_system(err, ret, "%s: cannot query the interface", name) : 0;
}

int link_swap(struct link *link, enum mode mode, int old, int new, struct error *err)
{
	LIBBPF_OPTS(bpf_xdp_attach_opts, opts, .old_prog_fd = old);
	__u32 flags = mode == MODE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
	int ret;

	libbpf_listen();
	ret = bpf_xdp_attach(link->ifindex, new, flags, &opts);
	if (ret)
		return error_set(err, ret, "%s mode refused: %s", mode_name(mode),
				 libbpf_reason(ret));
	link->program_id = new < 0 ? 0 : object_id(new);
	link->mode = mode;
	return 0;
}
