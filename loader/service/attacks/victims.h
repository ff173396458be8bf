/* Dividing a second of packets among the attacks, by the address that each is for. */
#pragma once

#include "service/attacks/window.h"

/* Gives every live attack of packets its sighting, and suspects new ones. It reorders samples. */
void victims_sight(struct attack_tracker *tracker, const struct packet_window *window,
		   const struct generation *gen, __u64 wall_ns);

/* The gate is not told which address a request came to, so the packets to its ports must say. */
void victims_locate_site(struct attack_record *record, const struct packet_window *window,
			 const struct ports *ports);
