/*
 * daemon->pass_key, which signs passes. It is all zeros until a gate has run. The cluster replaces
 * it with the first that any node brought to Redis.
 */
#pragma once

#include "service/daemon.h"

/* From the state directory, or else from the interface's state. Returns whether it was the first.
 */
bool pass_key_load(struct daemon *daemon);

/* A job's work. */
int pass_key_store(void *daemon);
