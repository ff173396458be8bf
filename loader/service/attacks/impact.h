/* What the host itself suffers while floods come. */
#pragma once

#include "kernel/host/gauges.h"
#include "service/attacks/tracker.h"
#include "service/daemon.h"

/* Starts as zeros. */
struct impact_meter {
	struct gauges readings[2];
	int newest;
	__u32 seconds; /* in a row with a flood */
};

/* Once a second. The kernel does not say which victim a loss was for, so each attack gets all. */
void impact_measure(struct impact_meter *meter, struct attack_tracker *tracker,
		    const struct daemon *daemon);
