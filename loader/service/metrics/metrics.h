/*
 * /metrics for Prometheus. The worker asks with a message of one byte. The daemon answers with
 * another, on which rides a file of the text, or none if it could not be made.
 */
#pragma once

#include "kernel/dynset/dynset.h"
#include "service/daemon.h"
#include "service/metrics/exposition.h"

/* The limiter's own families. A service adds its own in its measure(). */
int metrics_expose(const struct instance *inst, const struct dynset_count *entries,
		   struct exposition *out, struct error *err);

int metrics_work(const struct policy *policy, struct event_base *loop, struct error *err);
