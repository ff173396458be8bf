#include "kernel/tcp/sock_diag.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/bpf.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#include "base/util.h"

#define DUMP_BYTES 32768

struct socket_walk {
	socket_visitor *visit;
	void *context;
};

static int on_message(const struct nlmsghdr *message, void *context)
{
	const struct socket_walk *walk = context;
	int ret = walk->visit(mnl_nlmsg_get_payload(message), walk->context);

	errno = -ret;
	return ret ? MNL_CB_ERROR : MNL_CB_OK;
}

static int dump(struct mnl_socket *netlink, struct socket_walk *walk, int family, int state)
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
		ret = mnl_cb_run(buffer, ret, 0, 0, on_message, walk);
	return ret < 0 ? -errno : 0;
}

int sock_diag_walk(int state, socket_visitor *visit, void *context)
{
	struct mnl_socket *netlink = mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC);
	struct socket_walk walk = { visit, context };
	int ret;

	if (!netlink)
		return -errno;
	ret = dump(netlink, &walk, AF_INET, state) ?: dump(netlink, &walk, AF_INET6, state);
	mnl_socket_close(netlink);
	return ret;
}

struct queue_survey {
	const struct ports *ports;
	struct accept_queue *queue;
};

/* For a listener, the two queue fields hold the connections that wait, and the backlog. */
static int on_listener(const struct inet_diag_msg *socket, void *context)
{
	const struct queue_survey *survey = context;

	if (!survey->ports->count || ports_contain(survey->ports, ntohs(socket->id.idiag_sport))) {
		survey->queue->length = MAX(survey->queue->length, socket->idiag_rqueue);
		survey->queue->full |= socket->idiag_rqueue > socket->idiag_wqueue;
	}
	return 0;
}

int sockets_accept_queue(const struct ports *ports, struct accept_queue *queue, struct error *err)
{
	int ret;

	*queue = (struct accept_queue){};
	ret = sock_diag_walk(BPF_TCP_LISTEN, on_listener, &(struct queue_survey){ ports, queue });
	return ret ? error_system(err, ret, "cannot read the accept queues") : 0;
}
