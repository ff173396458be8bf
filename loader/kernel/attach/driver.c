#include "kernel/attach/driver.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/util.h"
#include "kernel/device/offload.h"
#include "kernel/netlink.h"

/* From <linux/netdev.h>, which Linux 6.3 added. */
#define NETDEV_CMD_DEV_GET 1
#define NETDEV_A_DEV_IFINDEX 1
#define NETDEV_A_DEV_XDP_FEATURES 3
#define NETDEV_XDP_ACT_NDO_XMIT 4

enum restarts {
	RESTARTS_NEVER,
	RESTARTS_FIRST, /* as the first native program comes, and as the last goes */
	RESTARTS_ALWAYS,
};

enum transmits {
	TRANSMITS,
	TRANSMITS_WITH_PROGRAM, /* it has ndo_xdp_xmit's queues only while it runs a program */
	TRANSMITS_NEVER,
};

static const struct quirks {
	const char *name;
	enum restarts restarts;
	enum transmits transmits;
} known_drivers[] = {
	{ "ixgbe", RESTARTS_FIRST, TRANSMITS_WITH_PROGRAM },
	{ "i40e", RESTARTS_FIRST, TRANSMITS_WITH_PROGRAM },
	{ "ice", RESTARTS_FIRST, TRANSMITS_WITH_PROGRAM },
	{ "igb", RESTARTS_FIRST, TRANSMITS_WITH_PROGRAM },
	{ "ena", RESTARTS_FIRST, TRANSMITS_WITH_PROGRAM },
	{ "vmxnet3", RESTARTS_FIRST, TRANSMITS_WITH_PROGRAM },
	{ "mlx4_en", RESTARTS_FIRST, TRANSMITS_NEVER },
	{ "igc", RESTARTS_ALWAYS, TRANSMITS_WITH_PROGRAM },
	{ "bnxt_en", RESTARTS_ALWAYS },
	{ "qede", RESTARTS_ALWAYS },
	{ "gve", RESTARTS_ALWAYS },
	{ "bridge", RESTARTS_NEVER, TRANSMITS_NEVER },
	{ "dummy", RESTARTS_NEVER, TRANSMITS_NEVER },
	{ "macvlan", RESTARTS_NEVER, TRANSMITS_NEVER },
	{ "ipvlan", RESTARTS_NEVER, TRANSMITS_NEVER },
	{ "vxlan", RESTARTS_NEVER, TRANSMITS_NEVER },
	{ "802.1Q VLAN Support", RESTARTS_NEVER, TRANSMITS_NEVER },
};

static struct quirks quirks_of(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_drivers); i++)
		if (!strcmp(name, known_drivers[i].name))
			return known_drivers[i];
	return (struct quirks){};
}

bool driver_restarts(const char *driver, bool was_native, bool native)
{
	enum restarts restarts = quirks_of(driver).restarts;

	return restarts == RESTARTS_ALWAYS ? native || was_native
					   : restarts == RESTARTS_FIRST && native != was_native;
}

struct driver driver_of(const char *ifname)
{
	struct ethtool_value gro = { ETHTOOL_GGRO }, flags = { ETHTOOL_GFLAGS };
	struct ethtool_drvinfo info = { ETHTOOL_GDRVINFO };
	struct ethtool_channels channels = { ETHTOOL_GCHANNELS };
	void *questions[] = { &info, &gro, &flags, &channels };
	int sock = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = {};
	struct driver driver = {};

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", ifname);
	for (size_t i = 0; i < ARRAY_SIZE(questions); i++)
		ethtool_call(ifname, questions[i]);
	driver.up = !ioctl(sock, SIOCGIFFLAGS, &request) && request.ifr_flags & IFF_RUNNING;
	close_fd(&sock);
	memcpy(driver.name, info.driver, sizeof(driver.name) - 1);
	driver.gro = gro.data;
	driver.lro = flags.data & ETH_FLAG_LRO;
	driver.rx_queues = channels.rx_count + channels.combined_count;
	return driver;
}

struct feature_query {
	__u32 ifindex;
	__u16 family;
	bool answered, transmits;
};

static int note_family(const struct nlmsghdr *message, void *context)
{
	struct feature_query *query = context;

	if (!strcmp(mnl_attr_get_str(netlink_attr(message, GENL_HDRLEN, CTRL_ATTR_FAMILY_NAME)),
		    "netdev"))
		query->family =
			mnl_attr_get_u16(netlink_attr(message, GENL_HDRLEN, CTRL_ATTR_FAMILY_ID));
	return MNL_CB_OK;
}

static int note_features(const struct nlmsghdr *message, void *context)
{
	struct feature_query *query = context;

	if (mnl_attr_get_u32(netlink_attr(message, GENL_HDRLEN, NETDEV_A_DEV_IFINDEX)) ==
	    query->ifindex) {
		query->answered = true;
		query->transmits = mnl_attr_get_u64(netlink_attr(message, GENL_HDRLEN,
								 NETDEV_A_DEV_XDP_FEATURES)) &
				   NETDEV_XDP_ACT_NDO_XMIT;
	}
	return MNL_CB_OK;
}

/* Since Linux 6.3 the kernel says so itself. */
static bool can_transmit(const struct iface *iface, const struct driver *driver)
{
	enum transmits transmits =
		driver->name[0] ? quirks_of(driver->name).transmits : TRANSMITS_NEVER;
	struct feature_query query = { iface->ifindex };

	netlink_dump(NETLINK_GENERIC, GENL_ID_CTRL, &(struct genlmsghdr){ CTRL_CMD_GETFAMILY, 1 },
		     GENL_HDRLEN, note_family, &query);
	if (query.family)
		netlink_dump(NETLINK_GENERIC, query.family,
			     &(struct genlmsghdr){ NETDEV_CMD_DEV_GET, 1 }, GENL_HDRLEN,
			     note_features, &query);
	if (query.answered)
		return query.transmits;
	return transmits == TRANSMITS || (transmits == TRANSMITS_WITH_PROGRAM &&
					  iface->program_id && iface->mode == MODE_NATIVE);
}

int driver_check_framing(const struct iface *iface, const struct policy *policy, struct error *err)
{
	if (iface->framing == FRAMING_OUTER_IP)
		return error_set(err, -EINVAL,
				 "%s: XDP sees only the outer header on multipoint GRE; make a "
				 "tunnel for each remote address, and join them",
				 iface->name);
	if (iface->framing == FRAMING_UNKNOWN)
		return error_set(err, -EINVAL,
				 "%s: it is neither Ethernet nor tun, WireGuard, GRE, IPIP, SIT or "
				 "PPP; attach to the device underneath",
				 iface->name);
	for (int i = 0; iface->framing == FRAMING_RAW_IP && i < policy->limit_count; i++) {
		const struct limit *limit = &policy->limits[i];

		if (limit->queue || limit->action == ACTION_REDIRECT)
			return error_set(err, -EINVAL,
					 "limit %s: a %s needs an Ethernet header, and the packets "
					 "of %s have none; remove it",
					 limit->name, limit->queue ? "queue" : "redirect",
					 iface->name);
	}
	return 0;
}

int driver_check_target(const char *target, enum mode mode, struct error *err)
{
	struct driver driver = driver_of(target);
	struct iface iface;

	if (iface_find(target, &iface, err))
		return error_set(err, -ENODEV, "%s is gone; make it again", target);
	if (!driver.up)
		return error_set(err, -ENETDOWN, "%s is down; bring it up", target);
	if (iface.framing != FRAMING_ETHERNET)
		return error_set(err, -EOPNOTSUPP,
				 "%s cannot transmit Ethernet frames; choose another device",
				 target);
	if (mode == MODE_GENERIC || can_transmit(&iface, &driver))
		return 0;
	if (!strcmp(driver.name, "veth"))
		return error_set(err, -EOPNOTSUPP,
				 "%s cannot transmit XDP frames; give its peer an XDP program, or "
				 "turn on its peer's GRO",
				 target);
	if (quirks_of(driver.name).transmits == TRANSMITS_WITH_PROGRAM)
		return error_set(err, -EOPNOTSUPP,
				 "%s cannot transmit XDP frames until it runs a program; run "
				 "'xdplimit attach %s'",
				 target, target);
	return error_set(err, -EOPNOTSUPP,
			 "%s cannot transmit XDP frames; choose another device, or attach with "
			 "--mode generic",
			 target);
}

struct port_list {
	__u32 master;
	__u32 *ifindexes;
	int room, count;
};

static int list_if_port(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *master = netlink_attr(message, sizeof(struct ifinfomsg), IFLA_MASTER);
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	struct port_list *ports = context;

	if (master && mnl_attr_get_u32(master) == ports->master && ports->count < ports->room)
		ports->ifindexes[ports->count++] = link->ifi_index;
	return MNL_CB_OK;
}

int driver_list_ports(__u32 master, __u32 *ifindexes, int room)
{
	__u32 buffer[NETLINK_REQUEST_WORDS];
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
	struct port_list ports = { master, ifindexes, room };

	message->nlmsg_type = RTM_GETLINK;
	mnl_nlmsg_put_extra_header(message, sizeof(struct ifinfomsg));
	mnl_attr_put_u32(message, IFLA_MASTER, master);
	netlink_ask(NETLINK_ROUTE, message, NLM_F_DUMP, list_if_port, &ports);
	return ports.count;
}

/* vmxnet3 leaves LRO off, and QEMU's card then takes no jumbo frames once it is restarted. */
void driver_resume_offloads(const struct iface *iface)
{
	__u32 cards[1 + MAX_INGRESSES] = { iface->ifindex };
	int count = 1 + driver_list_ports(iface->ifindex, cards + 1, MAX_INGRESSES);
	char name[IF_NAMESIZE];

	for (int i = 0; i < count; i++)
		if (if_indextoname(cards[i], name) && !strcmp(driver_of(name).name, "vmxnet3"))
			offload_resume(name, "rx-lro");
}
