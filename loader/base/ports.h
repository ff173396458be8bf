/* Sets of ports. */
#pragma once

#include "base/units.h"
#include "maps/config.h"

struct ports {
	struct port_range ranges[MAX_PORT_RANGES]; /* sorted and merged */
	int count;				   /* none means any */
};
