/* For the gate's worker: the limits that `adaptive` applies against floods of requests. */
#pragma once

#include "flood/requests/finding.h"

/* Starts as zeros. */
struct applied_floods {
	struct policy *policy; /* or NULL */
	__u32 limits;	       /* a bit for each of its limits that is applied */
};

/* Returns whether the daemon's message was a struct request_finding. */
bool applied_floods_hear(struct applied_floods *applied, const void *bytes, size_t size);

bool applied_floods_fit(const struct applied_floods *applied, const struct prefix *client,
			const struct request_text *text);
