#include "replay/waiting.h"

#include "base/util.h"

#define CHAIN_BITS 16
#define NONE 0

/* A waiting packet. They link by index, since their array moves as it grows. */
struct place {
	struct waiter waiter;
	__u32 next; /* in its line, or among the spare places */
};

/* A bucket's queue, for as long as it is not empty. */
struct line {
	__u64 bucket;
	__u32 first, last;
	struct line *next; /* in its chain */
};

struct release {
	__u64 at_ns;
	struct line *line;
};

struct waiting {
	struct place *places;
	struct release *heap; /* one for each place in use, the soonest at index 0 */
	__u32 count, room, spare;
	struct line *chains[1 << CHAIN_BITS];
};

struct waiting *waiting_new(void)
{
	return must(calloc(1, sizeof(struct waiting)));
}

void waiting_free(struct waiting *waiting)
{
	struct waiter ignored;

	while (waiting_take(waiting, ~0ULL, &ignored))
		;
	free(waiting->places);
	free(waiting->heap);
	free(waiting);
}

static void grow(struct waiting *waiting)
{
	__u32 room = MAX(2 * waiting->room, 1024);

	waiting->places = must(reallocarray(waiting->places, room, sizeof(*waiting->places)));
	waiting->heap = must(reallocarray(waiting->heap, room, sizeof(*waiting->heap)));
	for (__u32 i = MAX(waiting->room, NONE + 1); i < room; i++) {
		waiting->places[i].next = waiting->spare;
		waiting->spare = i;
	}
	waiting->room = room;
}

/* The link that leads to the bucket's line, or would. */
static struct line **line_link(struct waiting *waiting, __u64 bucket)
{
	struct line **link = &waiting->chains[bucket * 0x9e3779b97f4a7c15ULL >> (64 - CHAIN_BITS)];

	while (*link && (*link)->bucket != bucket)
		link = &(*link)->next;
	return link;
}

static void line_push(struct waiting *waiting, struct line *line, const struct waiter *waiter)
{
	__u32 index;

	if (waiting->spare == NONE)
		grow(waiting);
	index = waiting->spare;
	waiting->spare = waiting->places[index].next;
	waiting->places[index] = (struct place){ *waiter, NONE };
	*(line->first == NONE ? &line->first : &waiting->places[line->last].next) = index;
	line->last = index;
}

static struct waiter line_pop(struct waiting *waiting, struct line *line)
{
	__u32 index = line->first;

	line->first = waiting->places[index].next;
	waiting->places[index].next = waiting->spare;
	waiting->spare = index;
	return waiting->places[index].waiter;
}

static void heap_push(struct waiting *waiting, struct release release)
{
	struct release *heap = waiting->heap;
	__u32 at = waiting->count++;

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

bool waiting_add(struct waiting *waiting, const struct ticket *ticket, const struct prefix *source,
		 struct waiter *lost)
{
	struct waiter waiter = { .source = *source, .arrived_ns = ticket->at_ns };
	struct line **link = line_link(waiting, ticket->bucket);

	if (ticket->displaces) {
		/* With a max-wait under one packet's time, the newcomer is itself the oldest. */
		if (*link)
			line_push(waiting, *link, &waiter);
		*lost = *link ? line_pop(waiting, *link) : waiter;
		return true;
	}
	if (!*link) {
		*link = must(calloc(1, sizeof(**link)));
		(*link)->bucket = ticket->bucket;
	}
	line_push(waiting, *link, &waiter);
	heap_push(waiting, (struct release){ ticket->at_ns + ticket_delay_ns(ticket), *link });
	return false;
}

bool waiting_take(struct waiting *waiting, __u64 now_ns, struct waiter *released)
{
	struct release release;

	if (!waiting->count || waiting->heap[0].at_ns > now_ns)
		return false;
	release = heap_pop(waiting);
	*released = line_pop(waiting, release.line);
	released->left_ns = release.at_ns;
	if (release.line->first == NONE) {
		*line_link(waiting, release.line->bucket) = release.line->next;
		free(release.line);
	}
	return true;
}
