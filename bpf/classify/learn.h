/* What the packet path keeps from a packet that the limits have admitted. */
#pragma once

#include "bpf/classify/known.h"
#include "bpf/tcp/connections.h"
#include "bpf/tcp/verified.h"

/* A simulation has no sockets, so it is told whether to believe its packets. */
static __always_inline void learn_simulated(struct scratch *scratch)
{
	if (!settings.simulation.genuine)
		return;
	if (uses(FEATURE_TRUST))
		verified_charge(scratch);
	if (uses(FEATURE_KNOWN) && packet_is(&scratch->packet, PKT_F_OPENS))
		known_write(scratch, KNOWN_VISITS);
}

static __always_inline void learn(struct xdp_md *ctx, struct scratch *scratch)
{
	const struct packet *packet = &scratch->packet;

	if (known_matters(packet))
		known_visit(ctx, scratch);
	if (!uses(FEATURE_TRUST | FEATURE_KNOWN) || packet->protocol != IPPROTO_TCP ||
	    !packet_is(packet, PKT_F_PORTS))
		return;
	if (config.simulated)
		learn_simulated(scratch);
	else if (uses(FEATURE_TRUST_SEGMENTS) && !packet_is(packet, PKT_F_OPENS) &&
		 conn_is_genuine(ctx, scratch))
		verified_charge(scratch);
}
