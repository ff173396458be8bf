/* The network namespaces that other interfaces of this one lead to, as a container's veth does. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* Whether an interface other than @ifindex leads to one. */
bool containers_exist(__u32 ifindex);

/* Calls @visit inside each that a process or a mount has, until it fails. */
int containers_visit(__u32 ifindex, int (*visit)(void *context), void *context);
