/* One netlink request, and its answers. */
#pragma once

#include <libmnl/libmnl.h>

#define NETLINK_REQUEST_WORDS 64

/* @flags is NLM_F_DUMP or NLM_F_ACK. Hands each message to @visit. Returns 0 or a negative errno.
 */
int netlink_ask(int bus, struct nlmsghdr *request, __u16 flags, mnl_cb_t visit, void *context);

static inline int netlink_dump(int bus, struct nlmsghdr *request, mnl_cb_t visit, void *context)
{
	return netlink_ask(bus, request, NLM_F_DUMP, visit, context);
}
