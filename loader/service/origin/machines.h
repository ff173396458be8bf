/* The paths that clients with no browser ask for. */
#pragma once

#include "accesslog/access_text.h"
#include "service/origin/standing.h"

enum machine_use machine_use_of(const struct request_text *text);
