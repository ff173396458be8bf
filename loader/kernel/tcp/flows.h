/* The flows on which this side has sent: see bpf/flow/. */
#pragma once

#include "kernel/generation.h"

/* Shows the egress program a frame, as if it had been sent. */
int flows_show(const struct generation *gen, const void *frame, __u32 length);
/* The same for a bare ACK, or an empty datagram, between two ends. */
int flows_show_tuple(const struct generation *gen, __u8 protocol, const struct prefix ends[2],
		     const __be16 ports[2]);

/* Takes over the connections that are open: the host's own, and those that conntrack knows. */
void flows_adopt(const struct generation *gen);

/* Copies the lasting flows from @old, if its table has another shape and so was not kept. */
void flows_inherit(const struct generation *gen, const struct generation *old);

/* Whether this side is known to have sent packets that the egress hook did not see. */
bool flows_miss_egress(const struct generation *gen);
