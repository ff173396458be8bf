/* Closes the connections of those who earn a penalty with `close`, here or on another node. */
#pragma once

#include "service/daemon.h"

extern const struct service closer_service;
