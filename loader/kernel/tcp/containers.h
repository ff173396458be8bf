/* The network namespaces that other interfaces of this one lead to, as a container's veth does. */
#pragma once

#include "kernel/generation.h"

/* Whether an interface other than @ifindex leads to one. */
bool containers_exist(__u32 ifindex);

/* Calls @visit inside each that a process or a mount has, until it fails. @gen's interfaces lead to
 * none. */
int containers_visit(const struct generation *gen, int (*visit)(void *context), void *context);
