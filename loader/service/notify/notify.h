/* The events that somebody should hear of at once. */
#pragma once

#include <jansson.h>

#include "service/daemon.h"

/* The check that fails when the command does. */
#define NOTIFY_CHECK "notify"

/* As events_emit(); and it is also queued for the policy's `notify` command, if there is one. */
void notify_announce(struct daemon *daemon, json_t *event);
