#include "replay/engine.h"

int engine_open(struct engine *engine, const struct policy *policy, const struct lists *lists,
		bool finds_quic, struct error *err)
{
	struct load_opts opts = {
		.policy = policy, .lists = lists, .finds_quic = finds_quic, .simulated_tick_ns = 1
	};

	*engine = (struct engine){};
	return simulator_load(&engine->sim, opts, err);
}

void engine_close(struct engine *engine)
{
	simulator_close(&engine->sim);
}

int engine_run(struct engine *engine, const struct arrival *arrival, struct fate *fate,
	       struct error *err)
{
	int ret;

	/* Time 0 means never, and a capture's clock may start there. */
	ret = simulator_replay(&engine->sim, arrival->at_ns ?: 1, arrival->frame, arrival->length,
			       &fate->seen, &fate->meta);
	if (ret < 0)
		return error_system(err, ret, "cannot run a frame of %u bytes", arrival->length);
	return 0;
}

int engine_show_sent(struct engine *engine, const struct arrival *arrival, struct error *err)
{
	int ret = simulator_replay_sent(&engine->sim, arrival->at_ns ?: 1, arrival->frame,
					arrival->length);

	return ret ? error_system(err, ret, "cannot run a frame that was sent") : 0;
}
