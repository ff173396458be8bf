#include "kernel/tcp/flows.h"

#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/netlink.h"
#include "kernel/tcp/sock_diag.h"

/* The program reads no further, and a test run of it takes less than a page. */
#define HEADERS_BYTES 256

int flows_show(const struct generation *gen, const void *frame, __u32 length)
{
	__u8 headers[HEADERS_BYTES] = {};
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = headers, .data_size_in = sizeof(headers));

	if (gen->aux_progs[AUX_EGRESS] < 0)
		return 0;
	memcpy(headers, frame, MIN(length, sizeof(headers)));
	return bpf_prog_test_run_opts(gen->aux_progs[AUX_EGRESS], &run);
}

int flows_show_tuple(const struct generation *gen, __u8 protocol, const struct prefix ends[2],
		     const __be16 ports[2])
{
	struct ether_header eth = { .ether_type = htons(ends->ipv6 ? ETH_P_IPV6 : ETH_P_IP) };
	struct iphdr ip = { .version = 4, .ihl = sizeof(ip) / 4, .protocol = protocol };
	struct ip6_hdr ipv6 = { .ip6_nxt = protocol };
	struct tcphdr tcp = { .source = ports[0], .dest = ports[1], .doff = 5, .ack = 1 };
	__u8 frame[HEADERS_BYTES], *at = mempcpy(frame, &eth, sizeof(eth));

	prefix_to_bytes(&ends[0], ends->ipv6 ? (void *)&ipv6.ip6_src : &ip.saddr);
	prefix_to_bytes(&ends[1], ends->ipv6 ? (void *)&ipv6.ip6_dst : &ip.daddr);
	at = ends->ipv6 ? mempcpy(at, &ipv6, sizeof(ipv6)) : mempcpy(at, &ip, sizeof(ip));
	at = mempcpy(at, &tcp, sizeof(tcp));
	return flows_show(gen, frame, at - frame);
}

/* A tuple describes packets that arrive, perhaps on this interface. So this side sends the reverse.
 */
static void adopt_tuple(const struct generation *gen, const struct nlattr *tuple, bool ipv6)
{
	const struct nlattr *ip = netlink_nested(tuple, CTA_TUPLE_IP),
			    *proto = netlink_nested(tuple, CTA_TUPLE_PROTO);
	const struct nlattr *ours = netlink_nested(ip, ipv6 ? CTA_IP_V6_DST : CTA_IP_V4_DST);
	const struct nlattr *theirs = netlink_nested(ip, ipv6 ? CTA_IP_V6_SRC : CTA_IP_V4_SRC);
	const struct nlattr *port = netlink_nested(proto, CTA_PROTO_DST_PORT);
	const struct nlattr *their_port = netlink_nested(proto, CTA_PROTO_SRC_PORT);

	if (ours && theirs && port && their_port)
		flows_show_tuple(
			gen, mnl_attr_get_u8(netlink_nested(proto, CTA_PROTO_NUM)),
			(struct prefix[]){ prefix_from_bytes(mnl_attr_get_payload(ours), ipv6),
					   prefix_from_bytes(mnl_attr_get_payload(theirs), ipv6) },
			(__be16[]){ mnl_attr_get_u16(port), mnl_attr_get_u16(their_port) });
}

/* What a forged packet has started is not assured. */
static int on_connection(const struct nlmsghdr *message, void *gen)
{
	const struct nfgenmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *status = netlink_attr(message, sizeof(*header), CTA_STATUS);
	bool ipv6 = header->nfgen_family == AF_INET6;

	if (status && ntohl(mnl_attr_get_u32(status)) & IPS_ASSURED) {
		adopt_tuple(gen, netlink_attr(message, sizeof(*header), CTA_TUPLE_ORIG), ipv6);
		adopt_tuple(gen, netlink_attr(message, sizeof(*header), CTA_TUPLE_REPLY), ipv6);
	}
	return MNL_CB_OK;
}

static int on_socket(const struct inet_diag_msg *socket, void *gen)
{
	const struct inet_diag_sockid *id = &socket->id;
	struct prefix ends[] = { socket_address(socket, id->idiag_src),
				 socket_address(socket, id->idiag_dst) };

	if (!host_is_loopback(&ends[1]))
		flows_show_tuple(gen, IPPROTO_TCP, ends,
				 (__be16[]){ id->idiag_sport, id->idiag_dport });
	return 0;
}

void flows_adopt(const struct generation *gen)
{
	if (gen->aux_progs[AUX_EGRESS] < 0)
		return;
	sock_diag_walk(BPF_TCP_ESTABLISHED, on_socket, (void *)gen);
	/* A host without conntrack has nothing there to take over, and asking must not load it. */
	if (!access("/proc/sys/net/netfilter/nf_conntrack_count", F_OK))
		netlink_dump(NETLINK_NETFILTER, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET,
			     &(struct nfgenmsg){}, sizeof(struct nfgenmsg), on_connection,
			     (void *)gen);
}

/* A tag does not say which of several sets is now its flow's, so each of them gets a copy. */
static void copy_set(const struct set *from, __u64 index, __u64 from_sets, struct set *to,
		     __u64 to_sets)
{
	__u64 first = index * to_sets / from_sets, end = howmany((index + 1) * to_sets, from_sets);

	for (int slot = 0; slot < SET_SLOTS; slot++) {
		union flow_word word = { from[index].words[slot] };

		if (!from[index].tags[slot] ||
		    (word.state != FLOW_OPEN && word.state != FLOW_STREAM))
			continue;
		for (struct set *set = to + first; set < to + end; set++) {
			int free = 0;

			while (free < SET_SLOTS && set->tags[free] &&
			       set->tags[free] != from[index].tags[slot])
				free++;
			if (free == SET_SLOTS)
				continue;
			set->words[free] = word.word;
			set->tags[free] = from[index].tags[slot];
		}
	}
}

/* A generation's map `flows`. */
struct mapped_flows {
	__u32 id;
	size_t bytes;
	struct set *sets; /* NULL if it has none */
	__u64 count;	  /* of proofs and flows. Their summaries follow */
};

static struct mapped_flows flows_map(const struct generation *gen)
{
	struct bpf_map_info info = {};
	struct mapped_flows flows = {};
	__u32 len = sizeof(info);

	if (bpf_obj_get_info_by_fd(gen->maps[MAP_FLOWS], &info, &len))
		return flows;
	flows.id = info.id;
	flows.bytes = info.max_entries * sizeof(struct set);
	flows.sets = array_map(gen->maps[MAP_FLOWS], flows.bytes);
	flows.count = info.max_entries;
	if (gen->manifest->layout >= 3)
		flows.count -= info.max_entries / (SUMMARIES_PER_ENTRY + 1);
	return flows;
}

void flows_inherit(const struct generation *gen, const struct generation *old)
{
	struct mapped_flows from = flows_map(old), to = flows_map(gen);

	if (from.sets && to.sets && from.id != to.id) {
		__u8 *summaries = (__u8 *)(to.sets + to.count);

		for (__u64 i = 0; i < from.count - PROOF_SETS; i++)
			copy_set(from.sets + PROOF_SETS, i, from.count - PROOF_SETS,
				 to.sets + PROOF_SETS, to.count - PROOF_SETS);
		for (__u64 i = PROOF_SETS; i < to.count; i++)
			summaries[i] = set_summary(&to.sets[i]);
	}
	array_unmap(from.sets, from.bytes);
	array_unmap(to.sets, to.bytes);
}

bool flows_miss_egress(const struct generation *gen)
{
	return gen->aux_progs[AUX_EGRESS] >= 0 && gen->sync_state->unanswered_ns;
}
