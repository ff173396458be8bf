#include "service/logwatch/top_paths.h"

#include <string.h>

#include "base/util.h"
#include "service/requests/tally.h"

#define REMEMBERED 16384

struct past_request {
	__u64 previous;
	__u32 length;
	char text[HITS_TEXT_BYTES];
};

struct paths {
	__u64 latest;
	struct past_request ring[REMEMBERED];
	struct tally tally;
};

struct paths *paths_new(void)
{
	return must(calloc(1, sizeof(struct paths)));
}

void paths_count(struct paths *paths, struct slice path)
{
	tally_count(&paths->tally, path, false);
}

__u64 paths_remember(struct paths *paths, __u64 trail, struct slice path)
{
	struct past_request *request = &paths->ring[++paths->latest % REMEMBERED];

	request->previous = trail;
	request->length = MIN(path.length, HITS_TEXT_BYTES);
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

int paths_take_top(struct paths *paths, struct hits top[REPORTED_PATHS])
{
	int count = tally_top(&paths->tally, top, REPORTED_PATHS);

	paths->tally = (struct tally){};
	return count;
}
