/* The section `watch`. */
#pragma once

#include <limits.h>

#include "policy/origin.h"

struct watch_section {
	char log[PATH_MAX]; /* absolute; empty for none */
	struct origin_section origin;
};
