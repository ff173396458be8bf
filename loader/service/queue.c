/*
 * Holds early packets, and releases each at its time. It has a thread, so nothing else delays
 * one.
 */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "base/pacer.h"
#include "base/util.h"
#include "kernel/queue/reinject.h"
#include "kernel/queue/xsk_rx.h"
#include "service/services.h"

#define RELEASE_BATCH 64
/* Long enough for a packet that the program has counted to have reached its socket. */
#define TRANSIT_NS (250 * NS_PER_MS)
#define ALIVE_NS (8 * TRANSIT_NS)
#define SHUT_US 10000

struct held {
	struct waiter waiter;
	__u16 length;
	__u8 limit_id;
	__u8 frame[];
};

struct queue {
	struct daemon *daemon;
	enum mode mode;
	__u32 ifindex;
	pthread_t thread;
	int wake;
	bool stopping;

	/* The thread's own. */
	struct xsk_rx *xsk_rx;
	struct reinject reinject;
	struct pacer *pacer;
};

static void let_go(struct queue *queue, struct waiter *waiter, bool deliver, __u64 now_ns)
{
	struct held *held = (struct held *)waiter;

	deliver = deliver && reinject_write(&queue->reinject, held->frame, held->length);
	xsk_rx_count_out(queue->xsk_rx, held->limit_id, deliver,
			 now_ns - MIN(now_ns, waiter->arrived_ns));
	free(held);
}

static void hold(void *context, const struct queue_meta *meta, const void *frame, __u32 length)
{
	struct held *held = must(malloc(sizeof(*held) + length));
	struct queue *queue = context;
	struct waiter *lost;

	*held = (struct held){ { .bytes = sizeof(*held) + length }, length, meta->limit_id };
	memcpy(held->frame, frame, length);
	lost = pacer_add(queue->pacer, meta, &held->waiter);
	if (lost)
		let_go(queue, lost, false, 0);
}

/* Returns whether more may be due. */
static bool release(struct queue *queue, __u64 now_ns, __u64 due_ns)
{
	for (int i = 0; i < RELEASE_BATCH; i++) {
		struct waiter *waiter = pacer_take(queue->pacer, due_ns);

		if (!waiter)
			return false;
		let_go(queue, waiter, true, now_ns);
	}
	return true;
}

static void *pace(void *context)
{
	struct queue *queue = context;
	struct pollfd fds[1 + MAX_RX_QUEUES] = { { queue->wake, POLLIN } };
	int count = 1 + xsk_rx_poll_set(queue->xsk_rx, fds + 1);
	__u64 count_ns = 0;

	prctl(PR_SET_TIMERSLACK, 1000);
	while (!__atomic_load_n(&queue->stopping, __ATOMIC_ACQUIRE)) {
		__u64 now_ns = time_ns(CLOCK_MONOTONIC), wait_ns;
		bool busy = release(queue, now_ns, now_ns);
		bool receiving = xsk_rx_drain(queue->xsk_rx, hold, queue);

		/* A flood may never leave the rings empty, so this cannot wait for that. */
		if (now_ns >= count_ns && (!receiving || now_ns >= count_ns + TRANSIT_NS)) {
			xsk_rx_count_losses(queue->xsk_rx, now_ns + ALIVE_NS);
			count_ns = now_ns + TRANSIT_NS;
		}
		if (busy || receiving)
			continue;
		now_ns = time_ns(CLOCK_MONOTONIC);
		wait_ns = MAX(now_ns, MIN(count_ns, pacer_next_ns(queue->pacer))) - now_ns;
		if (wait_ns)
			ppoll(fds, count, &(struct timespec){ .tv_nsec = (long)wait_ns }, NULL);
	}
	return NULL;
}

static bool wanted(const struct daemon *daemon, const struct policy *policy)
{
	return policy_features(policy) & FEATURE_QUEUES;
}

static int check(const struct policy *policy, const struct policy *running, struct error *err)
{
	return running ? 0 : reinject_check(err);
}

static int start(struct daemon *daemon, void **state, struct error *err)
{
	struct queue *queue = *state;
	const struct instance *inst = &daemon->inst;
	sigset_t all, old;
	int ret = reinject_open(inst->gen, &inst->iface, &queue->reinject, err)
			  ?: xsk_rx_open(inst->gen, &inst->iface, &queue->xsk_rx, err);

	if (ret) {
		reinject_close(&queue->reinject);
		return ret;
	}
	queue->mode = inst->iface.mode;
	queue->ifindex = inst->iface.ifindex;
	queue->wake = eventfd(0, EFD_CLOEXEC);
	queue->pacer = pacer_new(PACER_ROOM_BYTES);
	xsk_rx_count_losses(queue->xsk_rx, time_ns(CLOCK_MONOTONIC) + ALIVE_NS);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	if (pthread_create(&queue->thread, NULL, pace, queue))
		out_of_memory();
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return 0;
}

static bool follow(void *state, const struct generation *old)
{
	struct queue *queue = state;
	const struct instance *inst = &queue->daemon->inst;

	/* What stop() delivers meets the program in its new mode. */
	if (inst->iface.mode != queue->mode)
		reinject_adapt(&queue->reinject, inst->gen, &inst->iface);
	return inst->iface.mode == queue->mode && inst->iface.ifindex == queue->ifindex &&
	       xsk_rx_serves(queue->xsk_rx, inst->gen);
}

/* What it holds is delivered at once: those packets have been admitted. */
static void stop(void *state)
{
	struct queue *queue = state;

	xsk_rx_shut(queue->xsk_rx);
	usleep(SHUT_US);
	__atomic_store_n(&queue->stopping, true, __ATOMIC_RELEASE);
	eventfd_write(queue->wake, 1);
	pthread_join(queue->thread, NULL);

	while (xsk_rx_drain(queue->xsk_rx, hold, queue))
		continue;
	while (release(queue, time_ns(CLOCK_MONOTONIC), ~0ULL))
		continue;
	pacer_free(queue->pacer);
	xsk_rx_close(queue->xsk_rx);
	reinject_close(&queue->reinject);
	close_fd(&queue->wake);
}

const struct service queue_service = {
	.name = "queue",
	.wanted = wanted,
	.without = "holds its queue, so early packets are refused",
	.check = check,
	.size = sizeof(struct queue),
	.start = start,
	.follow = follow,
	.stop = stop,
};
