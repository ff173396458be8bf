/*
 * Groups with `dns`. No request waits for any of this.
 *
 * The workers that see requests pick the clients that are worth a lookup (sightings.c). The daemon
 * (resolver.c) passes them to a worker of its own (worker.c), which asks DNS (lookup.c). A client
 * that is verified becomes a live member, as if by `group add`.
 */
#pragma once

#include <event2/event.h>

#include "service/resolver/messages.h"

#define LOOKUPS_PER_S 50

enum lookup_outcome {
	LOOKUP_VERIFIED,
	LOOKUP_OTHER,  /* it has no name, or none in a group's domains */
	LOOKUP_FORGED, /* it has such a name, which does not resolve back */
	LOOKUP_FAILED,
	LOOKUP_OUTCOMES,
};

/* From the worker to the daemon. */
struct lookup_result {
	struct prefix host;
	__u64 groups; /* a bit for each that it is verified in */
	__u32 outcome;
};

/* lookup.c */

typedef void lookup_listener(void *context, const struct lookup_result *result);

/* @listener is called once, from the loop, within a few seconds. */
void lookup_start(struct event_base *loop, const struct policy *policy, const struct prefix *host,
		  lookup_listener *listener, void *context);

/* worker.c */

int resolver_work(const struct policy *policy, struct event_base *loop, struct error *err);
