/* The worker's half: it reads the lines, and tells the host what they come to. */
#include <errno.h>

#include "base/access_log.h"
#include "base/util.h"
#include "service/tail.h"
#include "service/watch_messages.h"
#include "service/worker.h"

#define POLL_US 50000
/* Buffers read before the host is told, and heard. */
#define STEPS 8

struct reading {
	struct event_base *loop;
	struct event *polling;
	struct tail *tail;
	struct watch_counts counts;
};

static void tell(const struct watch_message *message)
{
	message_send(WORKER_CHANNEL, message, sizeof(*message), -1);
}

static time_t uptime_s(void)
{
	return (time_t)(time_ns(CLOCK_MONOTONIC) / NS_PER_S);
}

static void on_line(void *context, const char *line, size_t length)
{
	struct reading *reading = context;
	struct watch_counts *counts = &reading->counts;
	struct access access;

	counts->lines++;
	if (!line || !access_log_parse(line, length, &access)) {
		counts->unreadable++;
		return;
	}
	counts->origin.requests++;
	counts->origin.errors += access.status / 100 == 5;
	if (access.duration_ms >= 0)
		counts->origin.latencies[latency_bin(access.duration_ms)]++;
}

static void on_poll(evutil_socket_t fd, short what, void *context)
{
	struct reading *reading = context;
	bool more = true;

	for (int step = 0; more && step < STEPS; step++)
		more = tail_step(reading->tail, uptime_s());
	if (reading->counts.lines)
		tell(&(struct watch_message){ WATCH_COUNTS, .counts = reading->counts });
	reading->counts = (struct watch_counts){};
	evtimer_add(reading->polling, &(struct timeval){ .tv_usec = more ? 0 : POLL_US });
}

static void on_message(evutil_socket_t channel, short what, void *context)
{
	struct reading *reading = context;
	struct watch_message message;
	int file;
	ssize_t size = message_receive(channel, &message, sizeof(message), &file);

	if (size <= 0 && size != -EINTR)
		event_base_loopbreak(reading->loop);
	else if (size > 0 && message.kind == WATCH_FILE)
		tail_add(reading->tail, file, (off_t)message.offset, uptime_s());
}

int watch_work(const struct policy *policy, struct event_base *loop, struct error *err)
{
	struct reading reading = { .loop = loop };
	struct event *messages =
		must(event_new(loop, WORKER_CHANNEL, EV_READ | EV_PERSIST, on_message, &reading));

	reading.tail = tail_new(on_line, &reading);
	reading.polling = must(evtimer_new(loop, on_poll, &reading));
	event_add(messages, NULL);
	event_active(reading.polling, EV_TIMEOUT, 0);
	event_base_dispatch(loop);
	event_free(messages);
	event_free(reading.polling);
	tail_free(reading.tail);
	return 0;
}
