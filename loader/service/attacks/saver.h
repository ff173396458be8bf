/* Keeps the store up to date with the tracker. A slow or full disk holds nothing else up. */
#pragma once

#include "service/attacks/store.h"
#include "service/attacks/tracker.h"
#include "service/job.h"

struct attack_saver {
	/* The caller sets these, and zeroes the rest. */
	struct attack_tracker *tracker;
	struct event_base *loop;
	struct history_path store;

	struct job *job;
	__u64 due_ns, prune_ns;
	struct error failure; /* of the last save, or no text */
};

/* Gives the tracker the last ID, and the attacks that an earlier service left open. */
void saver_load(struct attack_saver *saver);

/* With @is_urgent, it does not wait for the usual interval. */
void saver_tick(struct attack_saver *saver, bool is_urgent);

/* The last save, which it waits for. */
void saver_finish(struct attack_saver *saver);
