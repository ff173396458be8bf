/* The event log: a line of JSON for each thing that happens. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "service/daemon.h"

/*
 * Logs @event, an object whose first key is "event", with the time and the interface put before it.
 * Takes the reference, even when there is no log. A line over PIPE_BUF bytes counts as dropped.
 */
void events_emit(struct daemon *daemon, json_t *event);

/* The two steps of that. The first takes the reference; the second returns the length, or 0. */
json_t *event_stamp(const struct daemon *daemon, json_t *event);
size_t event_format(const json_t *whole, char line[PIPE_BUF]);
