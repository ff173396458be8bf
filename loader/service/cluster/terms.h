/* What a node's shared limits are, as text that other nodes compare with their own. */
#pragma once

#include "service/cluster/sync.h"

/* The text starts with a digest of the limits, which is all that Redis compares. */
#define TERMS_DIGEST_SIZE 16

/* Free the result. */
char *terms_format(const struct policy *policy, const struct sync_request *request);

/* Names the other node, and the first thing that differs. @theirs may be anything. */
void terms_compare(const char *ours, const char *theirs, char *out, size_t size);
