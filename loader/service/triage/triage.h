/*
 * Naming floods of requests as they happen. The worker that sees requests samples them (sampler.c).
 * The daemon (triage.c) passes the samples to a worker of its own, which learns the usual traffic
 * and searches the excess (worker.c), so that no request waits for a search. The daemon shows what
 * is found to `why`, and gives the gate the limits to apply (applied.c).
 */
#pragma once

#include "service/daemon.h"

/* For any message of a worker that has a sampler. It acts on a struct request_batch. */
void triage_hear(struct daemon *daemon, const void *bytes, size_t size);

/* Sends @worker the limits to apply, unless it has them. Set *@version to 0 for a new worker. */
void triage_tell(const struct daemon *daemon, struct worker *worker, __u64 *version);

/* The costliest flood of requests in words, or NULL if none is named now. */
const char *request_floods_description(const struct daemon *daemon);
