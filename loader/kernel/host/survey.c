#include "kernel/host/survey.h"

#include <netinet/in.h>

#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <string.h>

#include "base/util.h"
#include "kernel/host/proc.h"
#include "kernel/host/routes.h"
#include "kernel/netlink.h"
#include "kernel/tcp/sock_diag.h"
#include "policy/protocol.h"

#define PROTOCOL_L2TP 115
#define SURVEYS_PER_FRESH_START 60

/* The kernel takes these itself, or through sockets that the program cannot look up. */
static const __u8 own_protocols[] = { IPPROTO_ICMP, IPPROTO_IGMP, IPPROTO_ICMPV6,  IPPROTO_PIM,
				      IPPROTO_SCTP, IPPROTO_DCCP, IPPROTO_UDPLITE, PROTOCOL_L2TP };
static const __u8 tunnel_protocols[] = { IPPROTO_IPIP, IPPROTO_IPV6, IPPROTO_GRE, IPPROTO_ESP,
					 IPPROTO_AH,   IPPROTO_COMP, IPPROTO_MPLS };

struct address_walk {
	const struct generation *gen;
	struct host_survey *survey;
};

void survey_add_address(const struct generation *gen, struct host_survey *survey,
			const struct prefix *address)
{
	struct slot_hash place =
		address_place(&gen->manifest->secret, &address->address, address->ipv6);

	survey->addresses[place.set] = place.tag;
}

static int on_address(const struct nlmsghdr *message, void *context)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	/* On a point-to-point link, the second is the peer's. */
	const struct nlattr *own = netlink_attr(message, sizeof(*header), IFA_LOCAL)
					   ?: netlink_attr(message, sizeof(*header), IFA_ADDRESS);
	const struct address_walk *walk = context;
	bool ipv6 = header->ifa_family == AF_INET6;

	if (own && (ipv6 || header->ifa_family == AF_INET)) {
		struct prefix address = prefix_from_bytes(mnl_attr_get_payload(own), ipv6);

		survey_add_address(walk->gen, walk->survey, &address);
	}
	return MNL_CB_OK;
}

static int on_association(const struct nlmsghdr *message, void *found)
{
	*(bool *)found = true;
	return MNL_CB_STOP;
}

/* A line is "  47: 00000000:002F ...", with the protocol where a port would be. */
static void read_raw_socket(const char *line, void *protocols)
{
	const char *number = strchr(line, ':'), *port = number ? strchr(number + 1, ':') : NULL;

	if (port)
		protocols_add(protocols, strtoul(port + 1, NULL, 16));
}

static void survey_protocols(const struct links *links, struct host_survey *survey)
{
	bool has_tunnel = false;

	netlink_dump(NETLINK_XFRM, XFRM_MSG_GETSA, "", 0, on_association, &has_tunnel);
	for (size_t i = 0; i < links->count; i++)
		has_tunnel |= links->items[i].is_tunnel;
	for (size_t i = 0; has_tunnel && i < ARRAY_SIZE(tunnel_protocols); i++)
		protocols_add(survey->protocols, tunnel_protocols[i]);
	for (size_t i = 0; i < ARRAY_SIZE(own_protocols); i++)
		protocols_add(survey->protocols, own_protocols[i]);
	proc_visit("/proc/net/raw", read_raw_socket, survey->protocols);
	proc_visit("/proc/net/raw6", read_raw_socket, survey->protocols);
}

/* Of one protocol. */
struct server_walk {
	__u64 *open;
	__u64 *hidden; /* the program's lookups miss a socket that is bound to a bond or a VLAN */
};

static int on_server(const struct inet_diag_msg *socket, void *context)
{
	struct prefix address = socket_address(socket, socket->id.idiag_src);
	const struct server_walk *walk = context;
	__u16 port = ntohs(socket->id.idiag_sport);

	if (!host_is_loopback(&address))
		walk->open[port / 64] |= 1ULL << port % 64;
	if (socket->id.idiag_if)
		walk->hidden[port / 64] |= 1ULL << port % 64;
	return 0;
}

/* The programs add ports too, so most surveys only add. Now and then one starts afresh. */
static int survey_servers(struct host *host, struct surveyor *surveyor, struct host_survey *survey)
{
	static const int protocols[] = { IPPROTO_UDP, IPPROTO_TCP };
	bool starts_afresh = surveyor->count++ % SURVEYS_PER_FRESH_START == 0;

	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
		__u64 open[PORT_COUNT / 64] = {}, *shared = host->open_ports[i];
		int ret = sockets_walk_servers(protocols[i], on_server,
					       &(struct server_walk){ open, survey->ports[i] });

		if (ret)
			return ret;
		for (size_t word = 0; word < ARRAY_SIZE(open); word++) {
			if (open[word] & ~shared[word])
				__atomic_fetch_or(&shared[word], open[word], __ATOMIC_RELAXED);
			if (starts_afresh && shared[word] & ~open[word])
				__atomic_fetch_and(&shared[word], open[word], __ATOMIC_RELAXED);
		}
	}
	return 0;
}

/* Unless conntrack is loose, it takes an ACK that follows no SYN for invalid. */
static bool host_takes_cookies(const struct redirects *firewall)
{
	static const char loose[] = "/proc/sys/net/netfilter/nf_conntrack_tcp_loose";

	if (!proc_number("/proc/sys/net/ipv4/tcp_syncookies", ""))
		return false;
	return access(loose, F_OK) || (proc_number(loose, "") && !firewall->wants_syn_first);
}

static void survey_redirects(struct surveyor *surveyor, struct host_survey *survey)
{
	__u32 ruleset_id = redirects_ruleset_id();
	struct redirects all;

	if (ruleset_id != surveyor->ruleset_id) {
		*surveyor = (struct surveyor){ ruleset_id };
		redirects_read_ruleset(&surveyor->ruleset);
	}
	all = surveyor->ruleset;
	redirects_read_others(&all);
	if (all.takes_all) {
		memset(all.ports, 0xff, sizeof(all.ports));
		memset(survey->protocols, 0xff, sizeof(survey->protocols));
	}
	memcpy(survey->ports[0], all.ports, sizeof(all.ports));
	memcpy(survey->ports[1], all.ports, sizeof(all.ports));
	survey->has_source_nat = all.has_source_nat;
	survey->takes_cookies = host_takes_cookies(&all);
}

bool survey_is_outdated(const struct surveyor *surveyor)
{
	/* Asking a kernel that has no nftables would have it look for the module each time. */
	return surveyor->ruleset_id && redirects_ruleset_id() != surveyor->ruleset_id;
}

void survey_take(const struct generation *gen, struct surveyor *surveyor)
{
	struct host_survey survey = {};
	struct links links;
	int ret;

	if (!gen->floods || !(policy_features(gen->policy) & FEATURE_FLOWS))
		return;
	survey_redirects(surveyor, &survey);
	ret = links_read(&links);
	survey_protocols(&links, &survey);
	routes_survey(gen, &links, &survey);
	links_free(&links);
	/* Only these can be closed, so they are left out if anything else is missing. */
	if (!ret && !survey_servers(&gen->floods->host, surveyor, &survey))
		netlink_dump(NETLINK_ROUTE, RTM_GETADDR, &(struct ifaddrmsg){},
			     sizeof(struct ifaddrmsg), on_address,
			     &(struct address_walk){ gen, &survey });
	if (memcmp(&gen->floods->host.survey, &survey, sizeof(survey)) != 0)
		gen->floods->host.survey = survey;
}

void survey_watch(const struct generation *gen, __u64 for_ns)
{
	if (gen->floods)
		gen->floods->host.watched_until_ns = generation_now_ns(gen) + for_ns;
}
