/* What a replay found, as text, JSON and a page. */
#pragma once

#include "commands/common/command.h"
#include "replay/compare.h"
#include "replay/report.h"

struct replay_output {
	/* One; or with --compare one for each algorithm, over the same bins. */
	const struct report *reports[ALGORITHM_COUNT];
	int count;
	const struct feed *feed;
	size_t top;
};

/* Returns the exit status. */
int replay_output_present(const struct args *args, const struct replay_output *replay_output);
