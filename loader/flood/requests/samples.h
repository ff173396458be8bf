/*
 * A fair sample of any number of requests, in fixed memory. It is priority sampling (Duffield, Lund
 * and Thorup) by the origin's time, so that a few costly requests are not lost among cheap ones.
 */
#pragma once

#include "accesslog/access_log.h"

#define SAMPLE_TEXT_BYTES 200
#define SAMPLE_HEADERS 32
#define UNKNOWN_MS (-1)

/* Plain data. Each text is cut short if need be, is in lower case, and ends with a NUL. */
struct request_sample {
	__u64 source; /* as a packet's PKT_SOURCE */
	double at_s;
	double weight; /* how many requests it stands for */
	double priority;
	float ms; /* of the origin's time, or UNKNOWN_MS */
	__u8 has_failed;
	__u8 shows_all_headers;
	char method[18], host[80];
	char path[SAMPLE_TEXT_BYTES], query[SAMPLE_TEXT_BYTES], agent[SAMPLE_TEXT_BYTES];
	/* Names only, each with a space after it. One that is known to be absent has "!" before. */
	char headers[320];
};

struct request_traffic {
	size_t keep, count; /* once it is settled, the count is at most that */
	double threshold;
	double duration_s;
	unsigned short random[3];
	struct request_sample *items;
};

/* What is known of one request. */
struct seen_request {
	const struct prefix *client;
	const struct request_text *text;
	double at_s;
	float ms;
	bool has_failed;
};

bool is_static_file(struct slice path);
/* The origin's time that a request is taken to have had. An unknown one is guessed from its path.
 */
double counted_ms(float ms, struct slice path);

struct seen_request seen_in_log(const struct access *access);

/* Two that are added to one another need different seeds. Free its items. */
struct request_traffic request_traffic_new(size_t keep, __u32 seed);
void request_traffic_clear(struct request_traffic *traffic);
void request_traffic_offer(struct request_traffic *traffic, const struct seen_request *request);
/* For a sample that stands for several. It may have come from another process. */
void request_traffic_add(struct request_traffic *traffic, const struct request_sample *sample);
/* Makes the weights right. Do that before reading the items. */
void request_traffic_settle(struct request_traffic *traffic);
/* Adds the samples and the duration of @more. */
void request_traffic_merge(struct request_traffic *traffic, struct request_traffic *more);
/* Makes all that it holds count half as much as what follows. */
void request_traffic_halve(struct request_traffic *traffic);

/* @text points into the sample, and to @headers. */
void request_sample_text(const struct request_sample *sample, struct request_text *text,
			 struct request_header headers[SAMPLE_HEADERS]);
