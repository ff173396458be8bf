#include "kernel/load/simulator.h"

#include "kernel/bpf_util.h"
#include "kernel/tcp/flows.h"

int simulator_load(struct simulator *sim, struct load_opts opts, struct error *err)
{
	struct simulator next = {};
	int ret;

	opts.running = sim->gen;
	ret = generation_load(&opts, &next.gen, err);
	if (ret)
		return ret;
	next.world = &next.gen->settings->simulation;
	simulator_close(sim);
	*sim = next;
	return 0;
}

void simulator_close(struct simulator *sim)
{
	generation_close(sim->gen);
	*sim = (struct simulator){};
}

int simulator_run(const struct simulator *sim, const void *frame, __u32 len, void *out)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = len, .data_out = out,
		    .data_size_out = out ? len : 0);

	return bpf_prog_test_run_opts(sim->gen->program, &run) ?: (int)run.retval;
}

int simulator_replay(const struct simulator *sim, __u64 now_ns, const void *frame, __u32 len,
		     struct pkt_event *seen, const struct queue_meta **meta)
{
	int ret;

	sim->world->genuine = true;
	sim->world->now_ns = now_ns;
	ret = simulator_run(sim, frame, len, NULL);
	*seen = sim->world->seen;
	*meta = &sim->world->meta;
	return ret;
}

int simulator_replay_sent(const struct simulator *sim, __u64 now_ns, const void *frame, __u32 len)
{
	sim->world->now_ns = now_ns;
	return flows_show(sim->gen, frame, len);
}
