/* Offered and passed over time, as SVG: rates above, and running totals below. */
#pragma once

#include "commands/replay/html.h"
#include "replay/timeline.h"

#define MAX_CURVES 4

struct curve {
	const char *label;
	const struct timeline *timeline;
};

/* The timelines have the same bins and the same offers. @origin names their start. */
void chart_draw(struct html *html, const struct curve *curves, int count, const char *origin);
