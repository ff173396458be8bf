#include "kernel/audit.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <string.h>

#include "base/util.h"
#include "kernel/objects.h"
#include "maps/connections.h"

#define DUMP_BYTES 32768
#define KEYS_AT_ONCE 1024

struct auditor {
	const struct generation *gen;
	/* A connection on any other port is one that this host made. */
	__u64 listening[(UINT16_MAX + 1) / 64];
};

/* The program looks the socket up again, so what we saw of it may be out of date. */
static int audit_one(const struct generation *gen, struct connection connection)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &connection,
		    .data_size_in = sizeof(connection));

	connection.table = 0;
	return bpf_prog_test_run_opts(gen->helpers[HELPER_AUDIT], &run);
}

static int on_socket(const struct nlmsghdr *message, void *context)
{
	const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
	const struct inet_diag_sockid *id = &socket->id;
	bool mapped = socket->idiag_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(id->idiag_dst);
	struct connection connection = { .source_port = ntohs(id->idiag_dport),
					 .port = ntohs(id->idiag_sport),
					 .ipv6 = socket->idiag_family == AF_INET6 && !mapped };
	struct auditor *auditor = context;
	__u64 *word = &auditor->listening[connection.port / 64], bit = 1ULL << connection.port % 64;

	if (socket->idiag_state == BPF_TCP_LISTEN)
		*word |= bit;
	if (socket->idiag_state == BPF_TCP_LISTEN || !(*word & bit))
		return MNL_CB_OK;
	connection.source =
		prefix_from_bytes(&id->idiag_dst[mapped ? 3 : 0], connection.ipv6).address;
	connection.destination =
		prefix_from_bytes(&id->idiag_src[mapped ? 3 : 0], connection.ipv6).address;
	return audit_one(auditor->gen, connection) ? MNL_CB_ERROR : MNL_CB_OK;
}

static int dump(struct mnl_socket *netlink, struct auditor *auditor, int family, int state)
{
	__u32 buffer[DUMP_BYTES / sizeof(__u32)];
	struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
	struct inet_diag_req_v2 *request = mnl_nlmsg_put_extra_header(message, sizeof(*request));
	ssize_t ret;

	message->nlmsg_type = SOCK_DIAG_BY_FAMILY;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	*request = (struct inet_diag_req_v2){ family, IPPROTO_TCP, .idiag_states = 1 << state };
	ret = mnl_socket_sendto(netlink, message, message->nlmsg_len);
	while (ret > 0 && (ret = mnl_socket_recvfrom(netlink, buffer, sizeof(buffer))) > 0)
		ret = mnl_cb_run(buffer, ret, 0, 0, on_socket, auditor);
	return ret < 0 ? -errno : 0;
}

static int audit_sockets(const struct generation *gen)
{
	struct mnl_socket *netlink = mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC);
	struct auditor auditor = { gen };
	int ret;

	if (!netlink)
		return -errno;
	ret = dump(netlink, &auditor, AF_INET, BPF_TCP_LISTEN)
		      ?: dump(netlink, &auditor, AF_INET6, BPF_TCP_LISTEN)
		      ?: dump(netlink, &auditor, AF_INET, BPF_TCP_ESTABLISHED)
		      ?: dump(netlink, &auditor, AF_INET6, BPF_TCP_ESTABLISHED);
	mnl_socket_close(netlink);
	return ret;
}

static bool has_table(const struct generation *gen, __u32 serial)
{
	for (int i = 0; i < gen->policy->limit_count; i++)
		if (gen->manifest->limits[i].serial == serial)
			return true;
	return !serial;
}

/* The entries of other tables stay while an unconfirmed change may bring those back. */
static int audit_entries(const struct generation *gen)
{
	struct connection keys[KEYS_AT_ONCE];
	struct seat seats[KEYS_AT_ONCE];
	int map = gen->maps[MAP_CONNECTIONS], more = 0, ret = 0;

	for (__u32 cursor, *from = NULL; !ret && !more; from = &cursor) {
		__u32 count = KEYS_AT_ONCE;

		more = bpf_map_lookup_batch(map, from, &cursor, keys, seats, &count, NULL);
		if (more && more != -ENOENT)
			return more;
		for (__u32 i = 0; !ret && i < count; i++) {
			if (has_table(gen, keys[i].table))
				ret = audit_one(gen, keys[i]);
			else if (!gen->settings->deadline_ns)
				bpf_map_delete_elem(map, &keys[i]);
		}
	}
	return ret;
}

int audit_connections(const struct generation *gen, struct error *err)
{
	int ret = gen->helpers[HELPER_AUDIT] < 0 ? 0 : audit_entries(gen) ?: audit_sockets(gen);

	return ret ? error_system(err, ret, "cannot count the open connections") : 0;
}
