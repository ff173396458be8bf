#include "kernel/state/cluster_sync.h"

#include <errno.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

/* A flood can fill the ring as fast as it is read, and the caller has other work. */
#define MAX_AT_ONCE (USAGE_RING_BYTES / sizeof(struct usage))

struct cluster_sync {
	struct ring_buffer *ring;
	usage_visitor *visit;
	void *context;
	size_t visited;
};

static int on_record(void *context, void *record, size_t size)
{
	struct cluster_sync *cluster_sync = context;

	if (cluster_sync->visit)
		cluster_sync->visit(cluster_sync->context, record);
	return ++cluster_sync->visited < MAX_AT_ONCE ? 0 : -EAGAIN;
}

int cluster_sync_open(const struct generation *gen, usage_visitor *visit, void *context,
		      struct cluster_sync **result, struct error *err)
{
	struct cluster_sync *cluster_sync = must(calloc(1, sizeof(*cluster_sync)));

	cluster_sync->ring = ring_buffer__new(gen->maps[MAP_USAGES], on_record, cluster_sync, NULL);
	if (!cluster_sync->ring) {
		free(cluster_sync);
		return error_system(err, -errno, "cannot map the program's reports");
	}
	cluster_sync_read(cluster_sync);
	cluster_sync->visit = visit;
	cluster_sync->context = context;
	*result = cluster_sync;
	return 0;
}

void cluster_sync_close(struct cluster_sync *cluster_sync)
{
	if (cluster_sync)
		ring_buffer__free(cluster_sync->ring);
	free(cluster_sync);
}

void cluster_sync_read(struct cluster_sync *cluster_sync)
{
	cluster_sync->visited = 0;
	ring_buffer__consume(cluster_sync->ring);
}

int cluster_sync_apply(const struct generation *gen, const struct remote_debt *debts, size_t count,
		       struct error *err)
{
	for (size_t done = 0; done < count; done += DEBTS_AT_ONCE) {
		LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = debts + done,
			    .data_size_in = MIN(count - done, DEBTS_AT_ONCE) * sizeof(*debts));
		int ret = bpf_prog_test_run_opts(gen->aux_progs[AUX_REMOTE_DEBT], &run);

		if (ret)
			return error_system(err, ret, "cannot charge the cluster's debts");
	}
	return 0;
}

bool cluster_is_joined(const struct generation *gen)
{
	return gen->shared_state->cluster.joined_until_ns > generation_now_ns(gen);
}
