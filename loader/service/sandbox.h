/* What a worker gives up before it reads anything. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Becomes nobody, with no capability and few system calls. With @dials, it may still connect. */
int sandbox_enter(bool dials, bool asks, struct error *err);
