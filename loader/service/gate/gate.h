/* What other services may ask of the gate's. */
#pragma once

#include "service/daemon.h"

/* Whether a web server asks the gate, and the gate keeps its origin from being overloaded. */
bool gate_protects_origin(const struct daemon *daemon);
