/* Now and then, makes the counts of open connections agree with the kernel's sockets. */
#pragma once

#include "service/daemon.h"

extern const struct service conn_resync_service;
