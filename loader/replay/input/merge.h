/* Captures as one feed, in order of time. They are streamed, so their size costs no memory. */
#pragma once

#include "replay/input/feed.h"
#include "replay/input/input.h"

/* With room for @capacity captures. */
struct feed *merge_feed(int capacity, const struct feed_options *options);

/* Takes over @input, whatever it returns, and frees it in the end. */
int merge_add(struct feed *feed, struct input *input, struct error *err);
