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

/* Whether the packets that @gen queues come here too. */
bool xsk_rx_serves(const struct xsk_rx *xsk_rx, const struct generation *gen);

/* Call this once for each packet that was visited, when it leaves. */
void xsk_rx_count_out(struct xsk_rx *xsk_rx, __u8 limit_id, bool delivered, __u64 waited_ns);
/*
 * Counts as overflowed the packets that were queued before the last call and never arrived, since a
 * full ring leaves no other trace. It also tells the program that the queues are being served.
 */
void xsk_rx_count_losses(struct xsk_rx *xsk_rx, __u64 alive_until_ns);
