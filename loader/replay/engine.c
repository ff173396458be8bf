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
	struct simulation *world = engine->sim.world;
	int ret;

	/* Time 0 means never, and a capture's clock may start there. */
	world->genuine = true;
	world->now_ns = arrival->at_ns ?: 1;
	ret = simulator_run(&engine->sim, arrival->frame, arrival->length, NULL);
	if (ret < 0)
		return error_system(err, ret, "cannot run a frame of %u bytes", arrival->length);
	*fate = (struct fate){ world->seen, &world->meta };
	return 0;
}
