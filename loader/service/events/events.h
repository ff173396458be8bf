/* The event log: a line of JSON for each thing that happens. */
#pragma once

#include <jansson.h>

#include "service/daemon.h"

/*
 * Logs @event, an object whose first key is "event", with the time and the interface put before it.
 * Takes the reference, even when there is no log. A line over PIPE_BUF bytes counts as dropped.
 */
void events_emit(struct daemon *daemon, json_t *event);
