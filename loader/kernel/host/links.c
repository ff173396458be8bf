#include "kernel/host/links.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/netlink.h"

/* The kernel's own bound on devices that are stacked. */
#define MAX_NESTING 8
#define DUMP_TRIES 20

static const char *const tunnel_kinds[] = { "gre",	 "gretap", "erspan", "ip6gre", "ip6gretap",
					    "ip6erspan", "ipip",   "sit",    "ip6tnl", "vti",
					    "vti6",	 "xfrm",   NULL };
static const char *const upper_kinds[] = { "vlan", "macvlan", "ipvlan", NULL };

static bool is_among(const char *kind, const char *const *kinds)
{
	for (; *kinds; kinds++)
		if (!strcmp(kind, *kinds))
			return true;
	return false;
}

static void add_altnames(struct links *links, __u32 ifindex, const struct nlattr *list)
{
	const struct nlattr *item;

	mnl_attr_for_each_nested(item, list) {
		struct altname altname = { ifindex };

		if (mnl_attr_get_type(item) != IFLA_ALT_IFNAME)
			continue;
		snprintf(altname.text, sizeof(altname.text), "%s", mnl_attr_get_str(item));
		links->altnames =
			array_grow(links->altnames, links->altname_count, sizeof(altname));
		links->altnames[links->altname_count++] = altname;
	}
}

static int on_link(const struct nlmsghdr *message, void *context)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const size_t size = sizeof(*header);
	const struct nlattr *named =
		netlink_nested(netlink_attr(message, size, IFLA_LINKINFO), IFLA_INFO_KIND);
	const struct nlattr *counted = netlink_attr(message, size, IFLA_STATS64);
	const struct nlattr *properties = netlink_attr(message, size, IFLA_PROP_LIST);
	const char *kind = named ? mnl_attr_get_str(named) : "";
	struct rtnl_link_stats64 stats = {};
	struct links *links = context;
	struct link link = { header->ifi_index,
			     netlink_u32(netlink_attr(message, size, IFLA_MASTER)) };

	if (is_among(kind, upper_kinds) && !netlink_attr(message, size, IFLA_LINK_NETNSID))
		link.lower = netlink_u32(netlink_attr(message, size, IFLA_LINK));
	link.mtu = netlink_u32(netlink_attr(message, size, IFLA_MTU));
	link.rx_queues = netlink_u32(netlink_attr(message, size, IFLA_NUM_RX_QUEUES));
	snprintf(link.name, sizeof(link.name), "%s",
		 mnl_attr_get_str(netlink_attr(message, size, IFLA_IFNAME)));
	snprintf(link.kind, sizeof(link.kind), "%s", kind);
	if (properties)
		add_altnames(links, link.ifindex, properties);
	link.is_tunnel = header->ifi_flags & IFF_UP && is_among(kind, tunnel_kinds);
	if (counted)
		memcpy(&stats, mnl_attr_get_payload(counted),
		       MIN(sizeof(stats), mnl_attr_get_payload_len(counted)));
	/* Not rx_dropped, where some drivers count what XDP drops. */
	link.missed = MAX(stats.rx_missed_errors, stats.rx_fifo_errors);
	links->items = array_grow(links->items, links->count, sizeof(link));
	links->items[links->count++] = link;
	return MNL_CB_OK;
}

int links_read(struct links *links)
{
	int ret, tries = 0;

	*links = (struct links){};
	/* The kernel interrupts a dump during which a device comes or goes. */
	do {
		links->count = links->altname_count = 0;
		ret = netlink_dump(NETLINK_ROUTE, RTM_GETLINK, &(struct ifinfomsg){},
				   sizeof(struct ifinfomsg), on_link, links);
	} while (ret == -EINTR && ++tries < DUMP_TRIES);
	return ret;
}

void links_free(struct links *links)
{
	free(links->items);
	free(links->altnames);
}

const struct link *links_find(const struct links *links, __u32 ifindex)
{
	for (size_t i = 0; ifindex && i < links->count; i++)
		if (links->items[i].ifindex == ifindex)
			return &links->items[i];
	return NULL;
}

bool link_is(const struct link *link, const char *kind)
{
	return link && !strcmp(link->kind, kind);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_NESTING deep */
static bool is_under(const struct links *links, __u32 ifindex, const char *kind, int depth)
{
	const struct link *own = links_find(links, ifindex);

	for (size_t i = 0; own && depth < MAX_NESTING && i < links->count; i++) {
		const struct link *it = &links->items[i];

		if ((it->lower == ifindex || it->ifindex == own->master) &&
		    (link_is(it, kind) || is_under(links, it->ifindex, kind, depth + 1)))
			return true;
	}
	return false;
}

bool link_has_vlans(const struct links *links, __u32 ifindex)
{
	return is_under(links, ifindex, "vlan", 0);
}

bool link_is_bridged(const struct links *links, __u32 ifindex)
{
	return is_under(links, ifindex, "bridge", 0) || is_under(links, ifindex, "openvswitch", 0);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_NESTING deep */
static bool is_ours(const struct links *links, const struct generation *gen, __u32 ifindex,
		    int depth)
{
	const struct link *own = NULL;
	int ports = 0, our_ports = 0;

	if (generation_find_iface(gen, ifindex) >= 0)
		return true;
	for (size_t i = 0; depth < MAX_NESTING && i < links->count; i++) {
		const struct link *it = &links->items[i];

		if (it->ifindex == ifindex)
			own = it;
		if (it->master == ifindex) {
			ports++;
			our_ports += is_ours(links, gen, it->ifindex, depth + 1);
		}
	}
	if (!own)
		return false;
	if (own->lower)
		return is_ours(links, gen, own->lower, depth + 1);
	/* A bridge answers by the port that a frame came in by. A bond may choose any. */
	return our_ports && (link_is(own, "bridge") || our_ports == ports);
}

bool link_is_ours(const struct links *links, const struct generation *gen, __u32 ifindex)
{
	return ifindex && is_ours(links, gen, ifindex, 0);
}
