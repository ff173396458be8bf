#include "service/logwatch/top_paths.h"

#include <string.h>

#include "base/util.h"

#define REMEMBERED 16384
/* Any path with more than one in this many of the hits has a counter. */
#define COUNTERS 64

struct past_request {
	__u64 previous;
	__u32 length;
	char text[REPORTED_PATH_BYTES];
};

/* Space-Saving: a new path takes over the lightest counter, with its weight but not its hits. */
struct path_counter {
	__u64 weight;
	struct path_hits path;
};

struct paths {
	__u64 latest;
	struct past_request ring[REMEMBERED];
	struct path_counter counters[COUNTERS];
};

struct paths *paths_new(void)
{
	return must(calloc(1, sizeof(struct paths)));
}

void paths_count(struct paths *paths, struct slice path)
{
	struct path_counter *chosen = paths->counters;
	size_t length = MIN(path.length, REPORTED_PATH_BYTES);

	if (!length)
		return;
	for (struct path_counter *each = chosen; each < paths->counters + COUNTERS; each++) {
		if (each->path.length == length && !memcmp(each->path.text, path.text, length)) {
			each->weight++;
			each->path.hits++;
			return;
		}
		if (each->weight < chosen->weight)
			chosen = each;
	}
	*chosen = (struct path_counter){ chosen->weight + 1, { 1, length } };
	memcpy(chosen->path.text, path.text, length);
}

__u64 paths_remember(struct paths *paths, __u64 trail, struct slice path)
{
	struct past_request *request = &paths->ring[++paths->latest % REMEMBERED];

	request->previous = trail;
	request->length = MIN(path.length, REPORTED_PATH_BYTES);
	memcpy(request->text, path.text, request->length);
	return paths->latest;
}

void paths_count_trail(struct paths *paths, __u64 trail)
{
	while (trail && paths->latest - trail < REMEMBERED) {
		const struct past_request *request = &paths->ring[trail % REMEMBERED];

		paths_count(paths, (struct slice){ request->text, request->length });
		trail = request->previous;
	}
}

static int compare_counters(const void *left, const void *right)
{
	const struct path_counter *a = left, *b = right;

	return (a->path.hits < b->path.hits) - (a->path.hits > b->path.hits)
		       ?: memcmp(a->path.text, b->path.text, sizeof(a->path.text));
}

int paths_take_top(struct paths *paths, struct path_hits top[REPORTED_PATHS])
{
	int count = 0;

	qsort(paths->counters, COUNTERS, sizeof(*paths->counters), compare_counters);
	for (; count < REPORTED_PATHS && paths->counters[count].weight; count++)
		top[count] = paths->counters[count].path;
	memset(paths->counters, 0, sizeof(paths->counters));
	return count;
}
