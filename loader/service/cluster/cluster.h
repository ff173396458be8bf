/* Sharing counts and bans with other nodes through Redis, which no packet ever waits for. */
#pragma once

#include "service/daemon.h"

extern const struct service cluster_service;
