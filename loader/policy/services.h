/* The sections of a policy that only `run` acts on. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/endpoint.h"
#include "policy/responder.h"
#include "policy/watch.h"

struct metrics_section {
	char listen[ENDPOINT_SIZE]; /* empty for none */
};

struct events_section {
	char file[PATH_MAX]; /* absolute; "-" for standard output; empty for none */
};
