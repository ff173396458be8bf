/* The keys `breaker` and `backpressure` of the section `watch`. */
#pragma once

struct origin_section {
	int breaker_count;
	int backpressure_count;
};
