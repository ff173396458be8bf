#include "kernel/tcp/close.h"

#include <errno.h>
#include <linux/bpf.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "kernel/dynset/members.h"
#include "kernel/tcp/conn_resync.h"
#include "kernel/tcp/containers.h"
#include "kernel/tcp/sock_diag.h"

struct closer {
	const struct ranges *sources;
	const struct ports *ports;
	struct members allowed;
	struct ranges elsewhere;
	int closed;
};

static bool holds(const struct ranges *sources, struct prefix host)
{
	return ranges_contain(sources, (struct range[]){ prefix_range(&host) });
}

static int close_if_chosen(const struct inet_diag_msg *socket, void *context)
{
	struct prefix peer = socket_address(socket, socket->id.idiag_dst);
	struct closer *closer = context;
	struct error ignored;
	__u64 allowed;
	int ret;

	if (!(holds(closer->sources, peer) || holds(closer->sources, prefix_as_client(peer))) ||
	    !ports_contain(closer->ports, ntohs(socket->id.idiag_sport)) ||
	    holds(&closer->elsewhere, peer))
		return 0;
	ret = members_groups_of(&closer->allowed, &peer, &allowed, &ignored);
	if (ret || allowed)
		return ret;
	ret = socket_destroy(socket);
	closer->closed += !ret;
	return ret == -ENOENT || ret == -ESTALE ? 0 : ret;
}

static int close_here(void *closer)
{
	return sock_diag_walk(BPF_TCP_ESTABLISHED, close_if_chosen, closer);
}

int connections_close(const struct generation *gen, const struct ranges *sources,
		      const struct ports *ports, struct error *err)
{
	struct closer closer = { sources, ports };
	int ret = members_read(gen, gen->policy->allow, &closer.allowed, err);

	sources_elsewhere(gen, &closer.elsewhere);
	ret = ret ?: close_here(&closer);
	closer.ports = &(struct ports){};
	ret = ret ?: containers_visit(gen, close_here, &closer);
	free(closer.elsewhere.items);
	members_free(&closer.allowed);
	if (ret == -EOPNOTSUPP)
		return error_set(
			err, ret,
			"this kernel cannot close connections: it lacks CONFIG_INET_DIAG_DESTROY");
	return ret ? error_system(err, ret, "cannot close the open connections") : closer.closed;
}
