/* The most frequent of many texts, in fixed memory: the Space-Saving algorithm. */
#pragma once

#include "accesslog/access_log.h"
#include "maps/control.h"

/* Any text with more than one in this many of the hits has a row. */
#define TALLY_ROWS 64

/* Starts as zeros. A new text takes over the lightest row, with its weight but not its hits. */
struct tally {
	struct tally_row {
		__u64 weight;
		__u64 checksum; /* of the text, so that few are compared */
		struct hits hits;
	} rows[TALLY_ROWS];
	struct hits others; /* what the rows that were taken over had counted */
};

void tally_count(struct tally *tally, struct slice text, bool refused);

/* Copies out up to @room, the highest score first, and returns how many. The rest are zeroed. */
int tally_top(struct tally *tally, struct hits *top, int room);

/* Encoded as in a URL, so that it is plain ASCII in a terminal and in JSON. */
struct hits_text {
	char text[3 * HITS_TEXT_BYTES + 1];
};

struct hits_text hits_text(const struct hits *hits);
