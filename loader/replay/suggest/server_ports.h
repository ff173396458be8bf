/* Which ports a capture shows to be serving clients. */
#pragma once

#include "maps/pkt_event.h"
#include "policy/policy.h"

struct services {
	__u32 packets[1 << 16];
	__u64 total;
};

/* Whether it seems to go from a client to a service, and is not a reply. */
bool services_is_asked(const struct pkt_event *seen);

void services_count(struct services *services, __u16 port);

/* The busiest. Finding none gives a count of 0, which a match would take for any port. */
struct ports services_choose(const struct services *services);
