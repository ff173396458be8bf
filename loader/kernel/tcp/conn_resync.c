#include "kernel/tcp/conn_resync.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/tcp/sock_diag.h"
#include "maps/tcp/conn_count.h"

#define KEYS_AT_ONCE 1024

struct conn_resync {
	const struct generation *gen;
	/* A connection on any other port is one that this host made. */
	__u64 listening[(UINT16_MAX + 1) / 64];
};

/* The program looks the socket up again, so what we saw of it may be out of date. */
static int resync_one(const struct generation *gen, struct conn_key connection)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = &connection,
		    .data_size_in = sizeof(connection));

	connection.table = 0;
	return bpf_prog_test_run_opts(gen->aux_progs[AUX_CONN_RESYNC], &run);
}

static int on_socket(const struct inet_diag_msg *socket, void *context)
{
	const struct inet_diag_sockid *id = &socket->id;
	bool mapped = socket->idiag_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(id->idiag_dst);
	struct conn_key connection = { .source_port = ntohs(id->idiag_dport),
				       .port = ntohs(id->idiag_sport),
				       .ipv6 = socket->idiag_family == AF_INET6 && !mapped };
	struct conn_resync *resync = context;
	__u64 *word = &resync->listening[connection.port / 64], bit = 1ULL << connection.port % 64;

	if (socket->idiag_state == BPF_TCP_LISTEN)
		*word |= bit;
	if (socket->idiag_state == BPF_TCP_LISTEN || !(*word & bit))
		return 0;
	connection.source =
		prefix_from_bytes(&id->idiag_dst[mapped ? 3 : 0], connection.ipv6).address;
	connection.destination =
		prefix_from_bytes(&id->idiag_src[mapped ? 3 : 0], connection.ipv6).address;
	return resync_one(resync->gen, connection);
}

static int resync_sockets(const struct generation *gen)
{
	struct conn_resync resync = { gen };

	return sock_diag_walk(BPF_TCP_LISTEN, on_socket, &resync)
		       ?: sock_diag_walk(BPF_TCP_ESTABLISHED, on_socket, &resync);
}

static bool has_table(const struct generation *gen, __u32 serial)
{
	for (int i = 0; i < gen->policy->limit_count; i++)
		if (gen->manifest->limits[i].serial == serial)
			return true;
	return !serial;
}

/* The entries of other tables stay if those are a newer program's, or an undo may bring them back.
 */
static int resync_entries(const struct generation *gen)
{
	struct conn_key keys[KEYS_AT_ONCE];
	struct slot_hash slot_ids[KEYS_AT_ONCE];
	int map = gen->maps[MAP_CONNECTIONS], more = 0, ret = 0;

	for (__u32 cursor, *from = NULL; !ret && !more; from = &cursor) {
		__u32 count = KEYS_AT_ONCE;

		more = bpf_map_lookup_batch(map, from, &cursor, keys, slot_ids, &count, NULL);
		if (more && more != -ENOENT)
			return more;
		for (__u32 i = 0; !ret && i < count; i++) {
			if (has_table(gen, keys[i].table))
				ret = resync_one(gen, keys[i]);
			else if (!gen->settings->deadline_ns &&
				 gen->control->newest == gen->manifest->generation)
				bpf_map_delete_elem(map, &keys[i]);
		}
	}
	return ret;
}

int conn_resync_all(const struct generation *gen, struct error *err)
{
	int ret = gen->aux_progs[AUX_CONN_RESYNC] < 0 ? 0 : resync_entries(gen) ?: resync_sockets(gen);

	return ret ? error_system(err, ret, "cannot count the open connections") : 0;
}
