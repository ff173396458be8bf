#include "base/pacer.h"

#include "base/util.h"

#define CHAIN_BITS 16

/* A bucket's queue, for as long as it is not empty. */
struct flow_queue {
	__u64 bucket;
	__u64 bytes;
	TAILQ_HEAD(waiters, waiter) waiters;
	struct flow_queue *next; /* in its chain */
};

struct release {
	__u64 at_ns;
	struct flow_queue *line;
};

struct pacer {
	struct release *heap; /* one for each waiter, the soonest at index 0 */
	__u32 count, capacity;
	__u64 room;
	struct flow_queue *chains[1 << CHAIN_BITS];
};

struct pacer *pacer_new(__u64 room)
{
	struct pacer *pacer = must(calloc(1, sizeof(*pacer)));

	pacer->room = room;
	return pacer;
}

void pacer_free(struct pacer *pacer)
{
	while (pacer->count)
		free(pacer_take(pacer, ~0ULL));
	free(pacer->heap);
	free(pacer);
}

/* The link that leads to the bucket's line, or would. */
static struct flow_queue **line_link(struct pacer *pacer, __u64 bucket)
{
	struct flow_queue **link =
		&pacer->chains[bucket * 0x9e3779b97f4a7c15ULL >> (64 - CHAIN_BITS)];

	while (*link && (*link)->bucket != bucket)
		link = &(*link)->next;
	return link;
}

/* Packets of one bucket can come by several receive queues, and be read out of order. */
static void line_push(struct pacer *pacer, struct flow_queue *line, struct waiter *waiter)
{
	struct waiter *before = TAILQ_LAST(&line->waiters, waiters);

	while (before && (int)(before->number - waiter->number) > 0)
		before = TAILQ_PREV(before, waiters, link);
	if (before)
		TAILQ_INSERT_AFTER(&line->waiters, before, waiter, link);
	else
		TAILQ_INSERT_HEAD(&line->waiters, waiter, link);
	line->bytes += waiter->bytes;
	pacer->room -= waiter->bytes;
}

static struct waiter *line_pop(struct pacer *pacer, struct flow_queue *line)
{
	struct waiter *waiter = TAILQ_FIRST(&line->waiters);

	TAILQ_REMOVE(&line->waiters, waiter, link);
	line->bytes -= waiter->bytes;
	pacer->room += waiter->bytes;
	return waiter;
}

static void heap_push(struct pacer *pacer, struct release release)
{
	__u32 at = pacer->count++;
	struct release *heap;

	if (at == pacer->capacity) {
		pacer->capacity = MAX(2 * at, 1024);
		pacer->heap = must(reallocarray(pacer->heap, pacer->capacity, sizeof(*heap)));
	}
	heap = pacer->heap;
	for (; at && heap[(at - 1) / 2].at_ns > release.at_ns; at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = release;
}

static struct release heap_pop(struct pacer *pacer)
{
	struct release *heap = pacer->heap, soonest = heap[0], moved = heap[--pacer->count];
	__u32 at = 0;

	for (__u32 child = 1; child < pacer->count; at = child, child = 2 * at + 1) {
		child += child + 1 < pacer->count && heap[child + 1].at_ns < heap[child].at_ns;
		if (moved.at_ns <= heap[child].at_ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
	return soonest;
}

struct waiter *pacer_add(struct pacer *pacer, const struct queue_meta *meta, struct waiter *waiter)
{
	struct flow_queue **link = line_link(pacer, meta->bucket);

	waiter->arrived_ns = meta->at_ns;
	waiter->number = meta->number;
	/*
	 * With a max-wait under one packet's time, a newcomer that displaces is itself the
	 * oldest.
	 */
	if (*link ? (*link)->bytes + waiter->bytes > pacer->room
		  : meta->displaces || waiter->bytes > pacer->room)
		return waiter;
	if (!*link) {
		*link = must(calloc(1, sizeof(**link)));
		(*link)->bucket = meta->bucket;
		TAILQ_INIT(&(*link)->waiters);
	}
	line_push(pacer, *link, waiter);
	if (meta->displaces)
		return line_pop(pacer, *link);
	heap_push(pacer, (struct release){ meta->at_ns + queue_delay_ns(meta), *link });
	return NULL;
}

__u64 pacer_next_ns(const struct pacer *pacer)
{
	return pacer->count ? pacer->heap[0].at_ns : ~0ULL;
}

struct waiter *pacer_take(struct pacer *pacer, __u64 now_ns)
{
	struct release release;
	struct waiter *waiter;

	if (!pacer->count || pacer->heap[0].at_ns > now_ns)
		return NULL;
	release = heap_pop(pacer);
	waiter = line_pop(pacer, release.line);
	waiter->left_ns = release.at_ns;
	if (TAILQ_EMPTY(&release.line->waiters)) {
		*line_link(pacer, release.line->bucket) = release.line->next;
		free(release.line);
	}
	return waiter;
}
