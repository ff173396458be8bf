#include "service/triage/sampler.h"

#include <sodium.h>

#include "base/util.h"
#include "service/worker.h"

#define SEND_MS 250

struct request_sampler {
	struct request_traffic traffic;
	double now_s;
	struct request_batch batch;
};

static void send_batch(evutil_socket_t fd, short what, void *context)
{
	struct request_sampler *sampler = context;
	struct request_traffic *traffic = &sampler->traffic;
	struct request_batch *batch = &sampler->batch;

	request_traffic_settle(traffic);
	batch->count = traffic->count;
	memcpy(batch->items, traffic->items, traffic->count * sizeof(*batch->items));
	if (batch->count)
		message_send(WORKER_CHANNEL, batch, sizeof(*batch), -1);
	batch->origin_was_pressed = batch->origin_was_strained = false;
	request_traffic_clear(traffic);
	sampler->now_s = (double)time_ns(CLOCK_MONOTONIC) / NS_PER_S;
}

struct request_sampler *sampler_start(struct event_base *loop)
{
	struct request_sampler *sampler = must(calloc(1, sizeof(*sampler)));

	sampler->traffic = request_traffic_new(BATCH_SAMPLES, randombytes_random());
	send_batch(-1, 0, sampler);
	loop_every(loop, SEND_MS, send_batch, sampler);
	return sampler;
}

void sampler_note(struct request_sampler *sampler, struct seen_request request)
{
	request.at_s = sampler->now_s;
	request_traffic_offer(&sampler->traffic, &request);
}

void sampler_note_origin(struct request_sampler *sampler, bool is_pressed, bool is_strained)
{
	sampler->batch.origin_was_pressed |= is_pressed;
	sampler->batch.origin_was_strained |= is_strained;
}
