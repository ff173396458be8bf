#include "base/pacer.h"

#include "base/util.h"

#define CHAIN_BITS 16

/* A bucket's queue, for as long as it is not empty. */
struct line {
	__u64 bucket;
	__u64 bytes;
	TAILQ_HEAD(waiters, waiter) waiters;
	struct line *next; /* in its chain */
};

struct release {
	__u64 at_ns;
	struct line *line;
};

struct waiting {
	struct release *heap; /* one for each waiter, the soonest at index 0 */
	__u32 count, capacity;
	__u64 room;
	struct line *chains[1 << CHAIN_BITS];
};

struct waiting *waiting_new(__u64 room)
{
	struct waiting *waiting = must(calloc(1, sizeof(*waiting)));

	waiting->room = room;
	return waiting;
}

void waiting_free(struct waiting *waiting)
{
	while (waiting->count)
		free(waiting_take(waiting, ~0ULL));
	free(waiting->heap);
	free(waiting);
}

/* The link that leads to the bucket's line, or would. */
static struct line **line_link(struct waiting *waiting, __u64 bucket)
{
	struct line **link = &waiting->chains[bucket * 0x9e3779b97f4a7c15ULL >> (64 - CHAIN_BITS)];

	while (*link && (*link)->bucket != bucket)
		link = &(*link)->next;
	return link;
}

/* Packets of one bucket can come by several receive queues, and be read out of order. */
static void line_push(struct waiting *waiting, struct line *line, struct waiter *waiter)
{
	struct waiter *before = TAILQ_LAST(&line->waiters, waiters);

	while (before && (int)(before->number - waiter->number) > 0)
		before = TAILQ_PREV(before, waiters, link);
	if (before)
		TAILQ_INSERT_AFTER(&line->waiters, before, waiter, link);
	else
		TAILQ_INSERT_HEAD(&line->waiters, waiter, link);
	line->bytes += waiter->bytes;
	waiting->room -= waiter->bytes;
}

static struct waiter *line_pop(struct waiting *waiting, struct line *line)
{
	struct waiter *waiter = TAILQ_FIRST(&line->waiters);

	TAILQ_REMOVE(&line->waiters, waiter, link);
	line->bytes -= waiter->bytes;
	waiting->room += waiter->bytes;
	return waiter;
}

static void heap_push(struct waiting *waiting, struct release release)
{
	__u32 at = waiting->count++;
	struct release *heap;

	if (at == waiting->capacity) {
		waiting->capacity = MAX(2 * at, 1024);
		waiting->heap = must(reallocarray(waiting->heap, waiting->capacity, sizeof(*heap)));
	}
	heap = waiting->heap;
	for (; at && heap[(at - 1) / 2].at_ns > release.at_ns; at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = release;
}

static struct release heap_pop(struct waiting *waiting)
{
	struct release *heap = waiting->heap, soonest = heap[0], moved = heap[--waiting->count];
	__u32 at = 0;

	for (__u32 child = 1; child < waiting->count; at = child, child = 2 * at + 1) {
		child += child + 1 < waiting->count && heap[child + 1].at_ns < heap[child].at_ns;
		if (moved.at_ns <= heap[child].at_ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
	return soonest;
}

struct waiter *waiting_add(struct waiting *waiting, const struct queue_meta *meta,
			   struct waiter *waiter)
{
	struct line **link = line_link(waiting, meta->bucket);

	waiter->arrived_ns = meta->at_ns;
	waiter->number = meta->number;
	/*
	 * With a max-wait under one packet's time, a newcomer that displaces is itself the
	 * oldest.
	 */
	if (*link ? (*link)->bytes + waiter->bytes > waiting->room
		  : meta->displaces || waiter->bytes > waiting->room)
		return waiter;
	if (!*link) {
		*link = must(calloc(1, sizeof(**link)));
		(*link)->bucket = meta->bucket;
		TAILQ_INIT(&(*link)->waiters);
	}
	line_push(waiting, *link, waiter);
	if (meta->displaces)
		return line_pop(waiting, *link);
	heap_push(waiting, (struct release){ meta->at_ns + queue_delay_ns(meta), *link });
	return NULL;
}

__u64 waiting_next_ns(const struct waiting *waiting)
{
	return waiting->count ? waiting->heap[0].at_ns : ~0ULL;
}

struct waiter *waiting_take(struct waiting *waiting, __u64 now_ns)
{
	struct release release;
	struct waiter *waiter;

	if (!waiting->count || waiting->heap[0].at_ns > now_ns)
		return NULL;
	release = heap_pop(waiting);
	waiter = line_pop(waiting, release.line);
	waiter->left_ns = release.at_ns;
	if (TAILQ_EMPTY(&release.line->waiters)) {
		*line_link(waiting, release.line->bucket) = release.line->next;
		free(release.line);
	}
	return waiter;
}
