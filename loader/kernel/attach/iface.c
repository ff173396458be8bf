#include "kernel/attach/iface.h"

#include <errno.h>
#include <linux/if_arp.h>
#include <linux/if_ether.h>
#include <linux/rtnetlink.h>
#include <sodium.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/netlink.h"

/* By Linux's source. Others, such as xfrm and vti, may keep the header of the device underneath. */
static const char *const raw_ip_kinds[] = { "tun",  "wireguard", "gre",	   "ip6gre",
					    "ipip", "sit",	 "ip6tnl", "ppp" };

const char *mode_name(enum mode mode)
{
	static const char *const names[] = { "auto", "native", "generic" };

	return names[mode];
}

static bool is_multipoint_gre(const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct nlattr *remote = netlink_attr(message, sizeof(*link), IFLA_BROADCAST);

	if (link->ifi_type != ARPHRD_IPGRE && link->ifi_type != ARPHRD_IP6GRE)
		return false;
	return link->ifi_flags & IFF_BROADCAST ||
	       (remote &&
		sodium_is_zero(mnl_attr_get_payload(remote), mnl_attr_get_payload_len(remote)));
}

static int note_framing(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *kind = netlink_nested(
		netlink_attr(message, sizeof(struct ifinfomsg), IFLA_LINKINFO), IFLA_INFO_KIND);
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	enum framing *framing = context;

	/* A TAP device is of the same kind as tun, and either can be given any link type. */
	if (kind && !strcmp(mnl_attr_get_str(kind), "tun") && !(link->ifi_flags & IFF_POINTOPOINT))
		return MNL_CB_OK;
	for (size_t i = 0; kind && i < ARRAY_SIZE(raw_ip_kinds); i++)
		if (!strcmp(mnl_attr_get_str(kind), raw_ip_kinds[i]))
			*framing = is_multipoint_gre(message) ? FRAMING_OUTER_IP : FRAMING_RAW_IP;
	return MNL_CB_OK;
}

static int read_framing(struct iface *iface, int hardware_type)
{
	__u32 buffer[NETLINK_REQUEST_WORDS];
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));

	if (hardware_type == ARPHRD_ETHER || hardware_type == ARPHRD_LOOPBACK) {
		iface->framing = FRAMING_ETHERNET;
		iface->frame_bytes += ETH_HLEN;
		return 0;
	}
	iface->framing = FRAMING_UNKNOWN;
	request->nlmsg_type = RTM_GETLINK;
	link->ifi_index = (int)iface->ifindex;
	return netlink_ask(NETLINK_ROUTE, request, NLM_F_ACK, note_framing, &iface->framing);
}

static int describe(int sock, struct iface *iface)
{
	socklen_t len = sizeof(iface->netns_cookie);
	struct ifreq request = {};

	memcpy(request.ifr_name, iface->name, sizeof(iface->name));
	if (ioctl(sock, SIOCGIFINDEX, &request))
		return -errno;
	iface->ifindex = request.ifr_ifindex;
	if (ioctl(sock, SIOCGIFMTU, &request))
		return -errno;
	iface->frame_bytes = request.ifr_mtu;
	if (ioctl(sock, SIOCGIFHWADDR, &request) ||
	    getsockopt(sock, SOL_SOCKET, SO_NETNS_COOKIE, &iface->netns_cookie, &len))
		return -errno;
	return read_framing(iface, request.ifr_hwaddr.sa_family);
}

int iface_query(struct iface *iface)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, hook);
	int ret = bpf_xdp_query(iface->ifindex, 0, &hook);

	iface->program_id = hook.drv_prog_id ?: hook.skb_prog_id;
	iface->mode = hook.drv_prog_id ? MODE_NATIVE : MODE_GENERIC;
	return ret;
}

int iface_find(const char *name, struct iface *iface, struct error *err)
{
	int sock, ret;

	*iface = (struct iface){};
	/* The ioctls would read "eth0:1" as eth0, and the name becomes part of a path. */
	if (!*name || strlen(name) >= sizeof(iface->name) || strpbrk(name, "/: \t\n"))
		return error_set(err, -EINVAL, "%s: no such interface", name);
	memcpy(iface->name, name, strlen(name));

	sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	ret = sock < 0 ? -errno : describe(sock, iface);
	close_fd(&sock);
	if (ret == -ENODEV)
		return error_set(err, ret, "%s: no such interface", name);
	ret = ret ?: iface_query(iface);
	return ret ? error_system(err, ret, "%s: cannot query the interface", name) : 0;
}

int iface_swap(struct iface *iface, enum mode mode, int old, int new, struct error *err)
{
	LIBBPF_OPTS(bpf_xdp_attach_opts, opts, .old_prog_fd = old);
	__u32 flags = mode == MODE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
	int ret;

	bpf_log_capture();
	ret = bpf_xdp_attach(iface->ifindex, new, flags, &opts);
	if (ret)
		return error_set(err, ret, "%s mode refused: %s", mode_name(mode),
				 bpf_log_reason(ret));
	iface->program_id = new < 0 ? 0 : object_id(new);
	iface->mode = mode;
	return 0;
}

bool iface_forwards(const struct iface *iface)
{
	bool on = false;

	for (int version = 4; version <= 6; version += 2) {
		char path[64];
		FILE *file;

		snprintf(path, sizeof(path), "/proc/sys/net/ipv%d/conf/%s/forwarding", version,
			 iface->name);
		file = fopen(path, "re");
		if (file) {
			on |= fgetc(file) == '1';
			fclose(file);
		}
	}
	return on;
}
