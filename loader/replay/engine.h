/* The shipped program, run on a feed's own clock. */
#pragma once

#include "kernel/load/simulator.h"
#include "replay/input/feed.h"

struct engine {
	struct simulator sim;
};

/* What became of one arrival. */
struct fate {
	struct pkt_event seen;
	const struct queue_meta
		*meta; /* if its reason is REASON_queued; good until the next call */
};

/* @lists may be NULL. Close @engine whatever it returns. */
int engine_open(struct engine *engine, const struct policy *policy, const struct lists *lists,
		bool finds_quic, struct error *err);
void engine_close(struct engine *engine);

int engine_run(struct engine *engine, const struct arrival *arrival, struct fate *fate,
	       struct error *err);
int engine_show_sent(struct engine *engine, const struct arrival *arrival, struct error *err);
