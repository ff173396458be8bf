/* The TCP sockets of this network namespace, as sock_diag lists them. */
#pragma once

#include <linux/inet_diag.h>

#include "policy/policy.h"

/* Returns 0, or a negative errno to end the walk. */
typedef int socket_visitor(const struct inet_diag_msg *socket, void *context);

/* Visits those of both families that are in @state, a BPF_TCP_ constant. */
int sock_diag_walk(int state, socket_visitor *visit, void *context);

struct accept_queue {
	__u32 length; /* the longest */
	bool full;    /* whether any has reached its backlog */
};

/* Over the listeners on @ports, or over all if there are no ports. */
int sockets_accept_queue(const struct ports *ports, struct accept_queue *queue, struct error *err);
