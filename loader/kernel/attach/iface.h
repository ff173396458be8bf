/* A network interface and its XDP hook. */
#pragma once

#include <net/if.h>

#include "base/error.h"
#include "maps/layout.h"

enum mode {
	MODE_AUTO,
	MODE_NATIVE,
	MODE_GENERIC,
};

/* What XDP finds at the start of a device's packets. */
enum framing {
	FRAMING_ETHERNET,
	FRAMING_RAW_IP,
	FRAMING_OUTER_IP, /* GRE with no one remote leaves the outer header in front */
	FRAMING_UNKNOWN,
};

struct iface {
	char name[IF_NAMESIZE];
	__u32 ifindex;
	__u64 netns_cookie;
	__u32 frame_bytes; /* the MTU and any Ethernet header */
	enum framing framing;
	__u32 program_id; /* of whatever is on the hook, or 0 */
	enum mode mode;	  /* if there is one */
};

const char *mode_name(enum mode mode);

/* Returns -ENODEV, with iface->name set, if the name could be an interface's but is not. */
int iface_find(const char *name, struct iface *iface, struct error *err);

/* Reads program_id and mode again. Returns a negative errno on failure. */
int iface_query(struct iface *iface);

/* Replaces @old with @new in one step, and fails if the hook holds anything else. -1 is none. */
int iface_swap(struct iface *iface, enum mode mode, int old, int new, struct error *err);

/* Whether the host routes what arrives on it. */
bool iface_forwards(const struct iface *iface);
