/* Runs the breakers and the backpressure: feeds them, and turns their decisions into throttles. */
#pragma once

#include "service/host.h"

extern const struct service governor_service;
