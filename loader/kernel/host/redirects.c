/*
 * A rule counts with the destination ports that it names itself. All its other conditions, and
 * those of the rules that lead to it, are taken to hold, which can only add ports.
 */
#include "kernel/host/redirects.h"

#include <netinet/in.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/xt_tcpudp.h>
#include <string.h>

#include "base/util.h"
#include "kernel/host/proc.h"
#include "kernel/netlink.h"

/* Reading more would hold the service up. */
#define MAX_RULES 10000
#define PORT_OFFSET 2
#define TCP_FLAGS_OFFSET 13

struct ruleset {
	struct redirects *redirects;
	int rules;
};

struct nft_rule {
	struct port_range ports;
	bool has_port_loaded; /* the last load was of the destination port */
	bool redirects;
	bool is_source_nat;
	bool reads_tcp_flags;
	bool reads_conntrack;
	bool accepts;
	bool stops; /* drops or rejects, or jumps to a chain that may */
	bool is_synproxy;
};

static __u32 number_in(const struct nlattr *data, int type)
{
	return ntohl(netlink_u32(netlink_nested(data, type)));
}

static void narrow(struct nft_rule *rule, __u16 first, __u16 last)
{
	rule->ports.first = MAX(rule->ports.first, first);
	rule->ports.last = MIN(rule->ports.last, last);
}

static bool port_in(const struct nlattr *data, int type, __u16 *port)
{
	const struct nlattr *value = netlink_nested(netlink_nested(data, type), NFTA_DATA_VALUE);

	if (!value || mnl_attr_get_payload_len(value) != sizeof(*port))
		return false;
	*port = ntohs(mnl_attr_get_u16(value));
	return true;
}

static void read_cmp(struct nft_rule *rule, const struct nlattr *data)
{
	__u32 op = number_in(data, NFTA_CMP_OP);
	__u16 port;

	if (!port_in(data, NFTA_CMP_DATA, &port))
		return;
	if (op == NFT_CMP_EQ || op == NFT_CMP_GTE)
		narrow(rule, port, PORT_COUNT - 1);
	if (op == NFT_CMP_EQ || op == NFT_CMP_LTE)
		narrow(rule, 0, port);
}

static void read_range(struct nft_rule *rule, const struct nlattr *data)
{
	__u16 first, last;

	if (number_in(data, NFTA_RANGE_OP) == NFT_RANGE_EQ &&
	    port_in(data, NFTA_RANGE_FROM_DATA, &first) && port_in(data, NFTA_RANGE_TO_DATA, &last))
		narrow(rule, first, last);
}

static const char *text_in(const struct nlattr *data, int type)
{
	const struct nlattr *text = netlink_nested(data, type);

	return text ? mnl_attr_get_str(text) : "";
}

/* One of iptables' own matches. */
static void read_match(struct nft_rule *rule, const struct nlattr *data)
{
	const struct nlattr *info = netlink_nested(data, NFTA_MATCH_INFO);
	size_t size = info ? mnl_attr_get_payload_len(info) : 0;
	const char *name = text_in(data, NFTA_MATCH_NAME);

	rule->reads_conntrack |= !strcmp(name, "conntrack") || !strcmp(name, "state");
	if (!strcmp(name, "tcp") && size >= sizeof(struct xt_tcp)) {
		const struct xt_tcp *tcp = mnl_attr_get_payload(info);

		rule->reads_tcp_flags |= !!tcp->flg_mask;
		if (!(tcp->invflags & XT_TCP_INV_DSTPT))
			narrow(rule, tcp->dpts[0], tcp->dpts[1]);
	} else if (!strcmp(name, "udp") && size >= sizeof(struct xt_udp)) {
		const struct xt_udp *udp = mnl_attr_get_payload(info);

		if (!(udp->invflags & XT_UDP_INV_DSTPT))
			narrow(rule, udp->dpts[0], udp->dpts[1]);
	}
}

/* @name is that of an expression of nftables, or of a target of iptables. */
static void read_action(struct nft_rule *rule, const char *name)
{
	static const char *const redirecting[] = { "redir",  "tproxy", "fwd",	   "dup",
						   "queue",  "DNAT",   "REDIRECT", "TPROXY",
						   "NETMAP", "TEE",    "NFQUEUE" };
	static const char *const source_nat[] = { "masq", "SNAT", "MASQUERADE" };

	for (size_t i = 0; i < ARRAY_SIZE(redirecting); i++)
		rule->redirects |= !strcmp(name, redirecting[i]);
	for (size_t i = 0; i < ARRAY_SIZE(source_nat); i++)
		rule->is_source_nat |= !strcmp(name, source_nat[i]);
	rule->reads_conntrack |= !strcmp(name, "ct");
	rule->stops |= !strcasecmp(name, "reject");
	rule->is_synproxy |= !strcasecmp(name, "synproxy");
}

static void read_verdict(struct nft_rule *rule, const struct nlattr *data)
{
	const struct nlattr *verdict =
		netlink_nested(netlink_nested(data, NFTA_IMMEDIATE_DATA), NFTA_DATA_VERDICT);

	if (verdict && number_in(verdict, NFTA_VERDICT_CODE) == NF_ACCEPT)
		rule->accepts = true;
	else if (verdict)
		rule->stops = true;
}

/* Such as "drop what is new and no SYN", or "accept SYNs" before a policy that drops. */
static bool wants_syn_first(const struct nft_rule *rule)
{
	return rule->is_synproxy ||
	       (rule->reads_tcp_flags && (rule->accepts || (rule->stops && rule->reads_conntrack)));
}

static void read_load(struct nft_rule *rule, const struct nlattr *data)
{
	__u32 offset = number_in(data, NFTA_PAYLOAD_OFFSET);

	if (number_in(data, NFTA_PAYLOAD_BASE) != NFT_PAYLOAD_TRANSPORT_HEADER)
		return;
	rule->has_port_loaded =
		offset == PORT_OFFSET && number_in(data, NFTA_PAYLOAD_LEN) == sizeof(__be16);
	rule->reads_tcp_flags |= offset == TCP_FLAGS_OFFSET;
}

static void read_expression(struct nft_rule *rule, const char *name, const struct nlattr *data)
{
	bool had_port = rule->has_port_loaded;

	rule->has_port_loaded = false;
	if (!strcmp(name, "payload") && netlink_nested(data, NFTA_PAYLOAD_SREG)) {
		rule->redirects = true;
	} else if (!strcmp(name, "payload")) {
		read_load(rule, data);
	} else if (!strcmp(name, "immediate")) {
		read_verdict(rule, data);
	} else if (!strcmp(name, "cmp") && had_port) {
		read_cmp(rule, data);
		rule->has_port_loaded = true;
	} else if (!strcmp(name, "range") && had_port) {
		read_range(rule, data);
	} else if (!strcmp(name, "match")) {
		read_match(rule, data);
	} else if (!strcmp(name, "nat")) {
		read_action(rule, number_in(data, NFTA_NAT_TYPE) == NFT_NAT_SNAT ? "SNAT" : "DNAT");
	} else {
		read_action(rule, strcmp(name, "target") ? name : text_in(data, NFTA_TARGET_NAME));
	}
}

static void add_ports(struct redirects *redirects, struct port_range ports)
{
	redirects->takes_all |= !ports.first && ports.last == PORT_COUNT - 1;
	for (int port = ports.first; !redirects->takes_all && port <= ports.last; port++)
		redirects->ports[port / 64] |= 1ULL << port % 64;
}

static int on_rule(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *list =
		netlink_attr(message, sizeof(struct nfgenmsg), NFTA_RULE_EXPRESSIONS);
	struct nft_rule rule = { { 0, PORT_COUNT - 1 } };
	struct ruleset *ruleset = context;
	const struct nlattr *item;

	if (!list)
		return MNL_CB_OK;
	mnl_attr_for_each_nested(item, list)
		read_expression(&rule, text_in(item, NFTA_EXPR_NAME),
				netlink_nested(item, NFTA_EXPR_DATA));
	if (rule.redirects)
		add_ports(ruleset->redirects, rule.ports);
	ruleset->redirects->has_source_nat |= rule.is_source_nat;
	ruleset->redirects->wants_syn_first |= wants_syn_first(&rule);
	if (++ruleset->rules <= MAX_RULES)
		return MNL_CB_OK;
	ruleset->redirects->takes_all = ruleset->redirects->wants_syn_first = true;
	return MNL_CB_STOP;
}

static int on_generation(const struct nlmsghdr *message, void *id)
{
	*(__u32 *)id =
		ntohl(netlink_u32(netlink_attr(message, sizeof(struct nfgenmsg), NFTA_GEN_ID)));
	return MNL_CB_OK;
}

__u32 redirects_ruleset_id(void)
{
	__u32 buffer[NETLINK_REQUEST_WORDS], id = 0;
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);

	request->nlmsg_type = NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETGEN;
	mnl_nlmsg_put_extra_header(request, sizeof(struct nfgenmsg));
	netlink_ask(NETLINK_NETFILTER, request, NLM_F_ACK, on_generation, &id);
	return id;
}

void redirects_read_ruleset(struct redirects *redirects)
{
	struct ruleset ruleset = { redirects };

	if (netlink_dump(NETLINK_NETFILTER, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETRULE,
			 &(struct nfgenmsg){}, sizeof(struct nfgenmsg), on_rule, &ruleset))
		redirects->takes_all = true;
}

/* The rules of iptables-legacy are not read, so a table that could hold such a rule is enough. */
static void read_legacy_table(const char *line, void *context)
{
	struct redirects *redirects = context;

	redirects->takes_all |= !strcmp(line, "nat\n") || !strcmp(line, "mangle\n");
	redirects->wants_syn_first |= !strcmp(line, "filter\n");
}

/* A service is "UDP  C0000201:0035 rr", or "FWM  00000001 rr". Port 0 stands for all. */
static void read_ipvs_service(const char *line, void *context)
{
	struct redirects *redirects = context;
	bool by_port = !strncmp(line, "TCP ", 4) || !strncmp(line, "UDP ", 4);
	const char *colon = strrchr(line, ':');
	__u16 port = by_port && colon ? strtoul(colon + 1, NULL, 16) : 0;

	if (port)
		add_ports(redirects, (struct port_range){ port, port });
	else
		redirects->takes_all |= by_port || !strncmp(line, "FWM ", 4);
}

void redirects_read_others(struct redirects *redirects)
{
	proc_visit("/proc/net/ip_tables_names", read_legacy_table, redirects);
	proc_visit("/proc/net/ip6_tables_names", read_legacy_table, redirects);
	proc_visit("/proc/net/ip_vs", read_ipvs_service, redirects);
}
