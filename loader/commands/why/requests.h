/* What `why` prints of floods of requests. They are numbered after the @earlier floods of packets.
 */
#pragma once

#include <jansson.h>

#include "flood/requests/finding.h"

/* The policy of @packets, which is text, with the limits of @finding too. Free it. */
char *why_requests_policy(const struct request_finding *finding, const char *packets,
			  const char *gate_listen);

void why_requests_print(const struct request_finding *finding, int earlier);
/* Adds to the object that `why --json` prints, and to its "attacks". */
void why_requests_json(const struct request_finding *finding, json_t *json);
