/* Runs the breakers and the backpressure: feeds them, and turns their decisions into throttles. */
#pragma once

#include "service/daemon.h"

extern const struct service overload_service;
