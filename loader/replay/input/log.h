/* Access logs as a feed. They are read whole, since their lines can be in any order. */
#pragma once

#include "replay/input/feed.h"
#include "replay/input/input.h"

struct feed *log_feed(__u16 port);

/* Reads @input to its end. Only before the first arrival is taken. */
int log_add(struct feed *feed, struct input *input, struct error *err);
