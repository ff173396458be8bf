/* The network devices of this namespace. */
#pragma once

#include "kernel/generation.h"

struct link {
	__u32 ifindex;
	__u32 master;
	__u32 lower; /* of a VLAN or a macvlan, or 0 */
	__u32 mtu;
	__u32 rx_queues; /* that it has room for */
	char name[IF_NAMESIZE];
	char kind[IF_NAMESIZE]; /* as `ip link add` names it; empty for a card */
	bool is_tunnel;		/* that is up, and carried by a protocol with no ports */
	__u64 missed;		/* frames that the card had no room for */
};

#define ALTNAME_BYTES 128

struct altname {
	__u32 ifindex;
	char text[ALTNAME_BYTES];
};

struct links {
	struct link *items;
	size_t count;
	struct altname *altnames;
	size_t altname_count;
};

/* Returns 0 or a negative errno. Either way, call links_free(). */
int links_read(struct links *links);
void links_free(struct links *links);

/* NULL if there is none. */
const struct link *links_find(const struct links *links, __u32 ifindex);
bool link_is(const struct link *link, const char *kind);

/* Whether a VLAN device, or a bridge, is stacked on @ifindex at any height. */
bool link_has_vlans(const struct links *links, __u32 ifindex);
bool link_is_bridged(const struct links *links, __u32 ifindex);

/* Whether all that is sent to the wire through @ifindex passes an interface of @gen. */
bool link_is_ours(const struct links *links, const struct generation *gen, __u32 ifindex);
