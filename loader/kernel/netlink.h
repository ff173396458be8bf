/* One netlink request, and its answers. */
#pragma once

#include <libmnl/libmnl.h>

#define NETLINK_REQUEST_WORDS 64

/* Asks for a dump, and hands each message to @visit. Returns 0 or a negative errno. */
int netlink_dump(int bus, struct nlmsghdr *request, mnl_cb_t visit, void *context);
