#include "kernel/tcp/conn_resync.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netinet/in.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/tcp/sock_diag.h"
#include "maps/tcp/conn_count.h"

#define KEYS_AT_ONCE 1024

struct conn_resync {
	const struct generation *gen;
	/* A connection on any other port is one that this host made. */
	__u64 listening[(UINT16_MAX + 1) / 64];
	struct ranges elsewhere; /* sources that do not come in through the interface */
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
	struct prefix source = socket_address(socket, id->idiag_dst);
	struct conn_key connection = { source.address,
				       socket_address(socket, id->idiag_src).address,
				       ntohs(id->idiag_dport), ntohs(id->idiag_sport),
				       source.ipv6 };
	struct range range = prefix_range(&source);
	struct conn_resync *resync = context;
	__u64 *word = &resync->listening[connection.port / 64], bit = 1ULL << connection.port % 64;

	if (socket->idiag_state == BPF_TCP_LISTEN)
		*word |= bit;
	if (socket->idiag_state == BPF_TCP_LISTEN || !(*word & bit) ||
	    ranges_contain(&resync->elsewhere, &range))
		return 0;
	return resync_one(resync->gen, connection);
}

void sources_elsewhere(const struct generation *gen, struct ranges *elsewhere)
{
	struct ifaddrs *all = NULL;
	bool addressed = false;
	struct prefix host;

	getifaddrs(&all);
	for (const struct ifaddrs *it = all; it; it = it->ifa_next)
		addressed |= generation_find_iface(gen, if_nametoindex(it->ifa_name)) >= 0 &&
			     prefix_of_socket(it->ifa_addr, &host) &&
			     host.address.high >> 48 != 0xfe80;
	for (const struct ifaddrs *it = all; it; it = it->ifa_next) {
		struct prefix mask;

		if (!prefix_of_socket(it->ifa_addr, &host) ||
		    !prefix_of_socket(it->ifa_netmask, &mask))
			continue;
		if (addressed && generation_find_iface(gen, if_nametoindex(it->ifa_name)) < 0)
			host = prefix_of(host.address, host.ipv6,
					 __builtin_popcountll(mask.address.high) +
						 __builtin_popcountll(mask.address.low));
		ranges_add(elsewhere, (struct range[]){ prefix_range(&host) });
	}
	ranges_merge(elsewhere);
	freeifaddrs(all);
}

static int resync_sockets(const struct generation *gen)
{
	struct conn_resync resync = { gen };
	int ret;

	/* Nothing saw these sockets arrive. */
	sources_elsewhere(gen, &resync.elsewhere);
	ret = sock_diag_walk(BPF_TCP_LISTEN, on_socket, &resync)
		      ?: sock_diag_walk(BPF_TCP_ESTABLISHED, on_socket, &resync);
	free(resync.elsewhere.items);
	return ret;
}

static bool has_table(const struct generation *gen, __u32 serial)
{
	for (int i = 0; i < gen->policy->limit_count; i++)
		if (gen->manifest->limits[i].serial == serial)
			return true;
	return serial == CONN_TO_RESET || serial == CONN_GENUINE;
}

/* The entries of other tables stay if those are a newer program's, or an undo may bring them back.
 */
static int resync_entries(const struct generation *gen)
{
	struct conn_key keys[KEYS_AT_ONCE];
	struct slot_hash slot_ids[KEYS_AT_ONCE];
	int map = gen->maps[MAP_CONNECTIONS], more = 0, ret = 0;
	/* No socket in another namespace can be looked up. Better to forget one than keep it for
	 * ever. */
	bool forgets = __atomic_exchange_n(&gen->sync_state->missed_closes, 0, __ATOMIC_RELAXED);

	for (__u32 cursor, *from = NULL; !ret && !more; from = &cursor) {
		__u32 count = KEYS_AT_ONCE;

		more = bpf_map_lookup_batch(map, from, &cursor, keys, slot_ids, &count, NULL);
		if (more && more != -ENOENT)
			return more;
		for (__u32 i = 0; !ret && i < count; i++) {
			if (has_table(gen, keys[i].table))
				ret = forgets || (keys[i].port && !keys[i].netns)
					      ? resync_one(gen, keys[i])
					      : 0;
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

bool containers_were_seen(const struct generation *gen)
{
	return gen->sync_state->saw_container;
}
