/* What an admitted packet earns its source: a place in the group `known`, and trust. */
#pragma once

#include "bpf/classify/known.h"
#include "bpf/limit/connections.h"
#include "bpf/limit/trust.h"

/* TCP that ends here has a handshake to prove itself by, and only that. */
static __always_inline void learn_visit(struct xdp_md *ctx, const struct packet *packet)
{
	int visits = known_count_visits(packet);

	if (visits && (packet->protocol != IPPROTO_TCP || !packet_socket_state(ctx, packet)))
		known_write(packet, visits);
}

/* A simulation has no sockets, so it is told whether to believe its packets. */
static __always_inline void learn_simulated(struct limiter *limiter)
{
	if (!settings.simulation.genuine)
		return;
	if (uses(FEATURE_TRUST))
		trust_charge(limiter, map_value(sync_state)->egress_ns);
	if (uses(FEATURE_KNOWN) && packet_is(&limiter->packet, PKT_F_OPENS))
		known_write(&limiter->packet, KNOWN_VISITS);
}

static __always_inline void learn(struct xdp_md *ctx, struct limiter *limiter)
{
	const struct packet *packet = &limiter->packet;

	if (known_matters(packet))
		learn_visit(ctx, packet);
	if (!uses(FEATURE_TRUST | FEATURE_KNOWN) || packet->protocol != IPPROTO_TCP ||
	    !packet_is(packet, PKT_F_PORTS))
		return;
	if (config.simulated)
		learn_simulated(limiter);
	else if (uses(FEATURE_TRUST_SEGMENTS) && !packet_is(packet, PKT_F_OPENS) &&
		 conn_is_genuine(ctx, packet))
		trust_charge(limiter, false);
}
