/* Receiving the packets that are to wait: an AF_XDP socket for each receive queue. */
#pragma once

#include <poll.h>

#include "kernel/generation.h"

struct intake;

/* From now on early packets come here. It keeps what it needs of @gen, which may be closed. */
int intake_open(const struct generation *gen, const struct link *link, struct intake **result,
		struct error *err);

/* Early packets get their limit's action again. Those already received can still be drained. */
void intake_shut(struct intake *intake);
void intake_close(struct intake *intake);

/* Fills @fds, which has room for MAX_RX_QUEUES, and returns how many. */
int intake_poll_set(const struct intake *intake, struct pollfd *fds);

/* The frame is as it arrived, and good until the call returns. */
typedef void intake_visitor(void *context, const struct queue_meta *meta, const void *frame,
			    __u32 length);

/* Takes a batch from each socket. Returns how many packets. */
int intake_drain(struct intake *intake, intake_visitor *visit, void *context);

/* The interface's board, mapped for as long as the intake is open. */
struct shared_state *intake_shared_state(const struct intake *intake);
