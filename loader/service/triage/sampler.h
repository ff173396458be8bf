/* For a worker that sees requests: a fair sample of them, at a cost that does not grow with load.
 */
#pragma once

#include <event2/event.h>

#include "flood/requests/samples.h"

#define BATCH_SAMPLES 64

/* To the daemon, a few times a second. */
struct request_batch {
	__u32 count;
	__u8 origin_was_pressed; /* so this is no usual traffic */
	__u8 origin_was_strained;
	struct request_sample items[BATCH_SAMPLES];
};

struct request_sampler *sampler_start(struct event_base *loop);
/* It sets the request's time. */
void sampler_note(struct request_sampler *sampler, struct seen_request request);
void sampler_note_origin(struct request_sampler *sampler, bool is_pressed, bool is_strained);
