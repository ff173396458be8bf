/* Receiving the packets that are to wait: an AF_XDP socket for each receive queue. */
#pragma once

#include <poll.h>

#include "kernel/generation.h"

struct xsk_rx;

/* From now on early packets come here. It keeps what it needs of @gen, which may be closed. */
int xsk_rx_open(const struct generation *gen, const struct iface *iface, struct xsk_rx **result,
		struct error *err);

/* Early packets get their limit's action again. Those already received can still be drained. */
void xsk_rx_shut(struct xsk_rx *xsk_rx);
void xsk_rx_close(struct xsk_rx *xsk_rx);

/* Fills @fds, which has room for MAX_RX_QUEUES, and returns how many. */
int xsk_rx_poll_set(const struct xsk_rx *xsk_rx, struct pollfd *fds);

/* The frame is as it arrived, and good until the call returns. */
typedef void xsk_rx_visitor(void *context, const struct queue_meta *meta, const void *frame,
			    __u32 length);

/* Takes a batch from each socket. Returns how many packets. */
int xsk_rx_drain(struct xsk_rx *xsk_rx, xsk_rx_visitor *visit, void *context);

/* The interface's board, mapped for as long as the receiver is open. */
struct shared_state *xsk_rx_shared_state(const struct xsk_rx *xsk_rx);
