/* A worker's count of who asks and for what. It sends the daemon a struct top_requests each second.
 */
#pragma once

#include <event2/event.h>

#include "requests/tally.h"

struct meter;

struct meter *meter_start(struct event_base *loop);
void meter_count(struct meter *meter, const struct prefix *host, struct slice path, bool refused);
