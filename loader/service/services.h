/* Every service that `run` can host. */
#pragma once

#include "service/daemon.h"

/* In the order in which they start. It ends with NULL. */
extern const struct service *const services[];

extern const struct service adaptive_service;
