/* Which ports a capture shows to be serving clients. */
#pragma once

#include "maps/pkt_event.h"
#include "policy/policy.h"

struct server_ports {
	__u32 packets[1 << 16];
	__u64 total;
};

/* Whether it seems to go from a client to a service, and is not a reply. */
bool server_ports_is_request(const struct pkt_event *seen);

void server_ports_count(struct server_ports *servers, __u16 port);

/* The busiest. Finding none gives a count of 0, which a match would take for any port. */
struct ports server_ports_choose(const struct server_ports *servers);
