/* The worker's half: the last few seconds of requests, the usual ones, and the search. */
#include "service/triage/worker.h"

#include <sodium.h>

#include "base/util.h"
#include "flood/requests/floods.h"
#include "service/triage/sampler.h"
#include "service/worker.h"

#define RECENT_S 10
#define SECOND_SAMPLES 256
/* A flood is looked for in so many seconds at least, and in more of a rise while they hold few
 * samples. */
#define SUSPECT_S 2
#define ENOUGH_SUSPECTS 400
/* A second is learned once so many more have shown that no flood began in it. */
#define DOUBT_S 3
/* What is older than this counts half. */
#define USUAL_S 1800
/* What the origin bears for so long without strain is the site's own traffic. */
#define BORNE_S 600
/* Searches take at most one part in so many of a CPU. */
#define REST_RATIO 20

struct recent_second {
	struct request_traffic traffic;
	bool was_pressed, was_strained, is_learned;
	bool is_raised; /* it and the one before had clearly more than the usual */
};

struct triage_worker {
	struct recent_second seconds[RECENT_S + 1]; /* the newest first, which is being filled */
	struct request_traffic usual, suspects;
	struct request_finding finding;
	__u64 second_ns; /* when the newest began */
	__u64 rested_ns; /* when the next search may begin */
	int borne_s;	 /* for which a flood has been named, with no strain */
};

/* The age of the oldest second that may be part of a rise, or 0. */
static int rise_s(const struct triage_worker *worker)
{
	int age = RECENT_S;

	while (age && !worker->seconds[age].is_raised)
		age--;
	return age ? MIN(age + SUSPECT_S - 1, RECENT_S) : 0;
}

/* The calm before a rise would only dilute it. */
static void gather_suspects(struct triage_worker *worker)
{
	struct request_traffic *suspects = &worker->suspects;
	int age = 1;

	request_traffic_clear(suspects);
	for (; age <= SUSPECT_S; age++)
		request_traffic_merge(suspects, &worker->seconds[age].traffic);
	worker->seconds[1].is_raised =
		worker->seconds[1].was_pressed ||
		(worker->finding.has_baseline && request_traffic_exceeds(suspects, &worker->usual));
	if (!worker->seconds[1].is_raised && !worker->seconds[SUSPECT_S].is_raised)
		return;
	for (; age <= rise_s(worker) && suspects->count < ENOUGH_SUSPECTS; age++)
		request_traffic_merge(suspects, &worker->seconds[age].traffic);
}

static void search(struct triage_worker *worker)
{
	__u64 began_ns = time_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = time_ns(CLOCK_MONOTONIC);

	if (now_ns < worker->rested_ns)
		return;
	request_floods_find(&worker->suspects, &worker->usual, worker->seconds[1].was_strained,
			    &worker->finding);
	worker->rested_ns = now_ns + REST_RATIO * (time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
}

/* A rise may be a flood that is too young to be named, so it is doubted for as long as can be. */
static void learn(struct triage_worker *worker)
{
	bool is_pressed = worker->seconds[1].was_pressed;

	worker->borne_s = worker->finding.count && !is_pressed ? worker->borne_s + 1 : 0;
	if (is_pressed || (worker->finding.count && worker->borne_s < BORNE_S)) {
		for (int age = 1; age <= RECENT_S; age++)
			worker->seconds[age].is_learned = true;
		return;
	}
	for (int age = MIN(MAX(DOUBT_S, rise_s(worker) + 1), RECENT_S); age <= RECENT_S; age++) {
		if (!worker->seconds[age].is_learned)
			request_traffic_merge(&worker->usual, &worker->seconds[age].traffic);
		worker->seconds[age].is_learned = true;
	}
	if (worker->usual.duration_s > USUAL_S)
		request_traffic_halve(&worker->usual);
}

static void end_second(evutil_socket_t fd, short what, void *context)
{
	struct triage_worker *worker = context;
	struct recent_second *seconds = worker->seconds, reused = { seconds[RECENT_S].traffic };
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);

	seconds->traffic.duration_s = (double)(now_ns - worker->second_ns) / NS_PER_S;
	worker->second_ns = now_ns;
	memmove(seconds + 1, seconds, RECENT_S * sizeof(*seconds));
	request_traffic_clear(&reused.traffic);
	*seconds = reused;

	gather_suspects(worker);
	search(worker);
	learn(worker);
	message_send(WORKER_CHANNEL, &worker->finding, sizeof(worker->finding), -1);
}

static void on_message(void *context, const void *bytes, size_t size, int file)
{
	struct recent_second *second = ((struct triage_worker *)context)->seconds;
	const struct request_batch *batch = bytes;

	second->was_pressed |= batch->origin_was_pressed || batch->origin_was_strained;
	second->was_strained |= batch->origin_was_strained != 0;
	for (__u32 i = 0; i < MIN(batch->count, BATCH_SAMPLES); i++)
		request_traffic_add(&second->traffic, &batch->items[i]);
}

int triage_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	struct triage_worker *worker = must(calloc(1, sizeof(*worker)));

	for (int age = 0; age <= RECENT_S; age++)
		worker->seconds[age].traffic =
			request_traffic_new(SECOND_SAMPLES, randombytes_random());
	worker->usual = request_traffic_new(USUAL_SAMPLES, randombytes_random());
	worker->suspects = request_traffic_new(SUSPECT_SAMPLES, randombytes_random());
	worker->second_ns = time_ns(CLOCK_MONOTONIC);
	loop_every(loop, 1000, end_second, worker);
	worker_serve(loop, on_message, worker);
}
