#include "kernel/state/cluster_sync.h"

#include <errno.h>
#include <sodium.h>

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

bool cluster_is_connected(const struct generation *gen)
{
	return gen->shared_state->cluster.connected_until_ns > generation_now_ns(gen);
}

struct cluster_state cluster_state_read(const struct generation *gen)
{
	return gen->shared_state->cluster;
}

void cluster_state_write(const struct generation *gen, struct cluster_state state)
{
	gen->shared_state->cluster = state;
}

bool cluster_locate(const struct generation *gen, const struct bucket_name *name, __u8 *limit,
		    __u8 *cls)
{
	for (*limit = 0; *limit < gen->policy->limit_count; ++*limit) {
		const struct manifest_limit *placed = &gen->manifest->limits[*limit];

		if (!gen->policy->limits[*limit].clustered || placed->limit_id != name->limit_id)
			continue;
		for (*cls = 0; *cls < gen->policy->limits[*limit].nr_classes; ++*cls)
			if (placed->class_ids[*cls] == name->class_id)
				return true;
	}
	return false;
}

__u64 cluster_cap_ids(const struct generation *gen)
{
	__u64 ids = 0;

	for (int i = 0; i < gen->policy->limit_count; i++)
		if (gen->policy->limits[i].per != PER_SOURCE)
			ids |= 1ULL << gen->manifest->limits[i].limit_id;
	return ids;
}

void cluster_node_name(const struct generation *gen, char *hex, size_t size)
{
	const struct secret *secret = &gen->manifest->secret;
	__u8 digest[crypto_generichash_BYTES];

	crypto_generichash(digest, sizeof(digest), (const __u8 *)secret, sizeof(*secret), NULL, 0);
	sodium_bin2hex(hex, size, digest, size / 2);
}
