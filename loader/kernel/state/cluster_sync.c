#include "kernel/state/cluster_sync.h"

#include <errno.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

/* A flood can fill the ring as fast as it is read, and the caller has other work. */
#define MAX_AT_ONCE (USAGE_RING_BYTES / sizeof(struct usage))

struct ledger {
	struct ring_buffer *ring;
	usage_visitor *visit;
	void *context;
	size_t visited;
};

static int on_record(void *context, void *record, size_t size)
{
	struct ledger *ledger = context;

	if (ledger->visit)
		ledger->visit(ledger->context, record);
	return ++ledger->visited < MAX_AT_ONCE ? 0 : -EAGAIN;
}

int ledger_open(const struct generation *gen, usage_visitor *visit, void *context,
		struct ledger **result, struct error *err)
{
	struct ledger *ledger = must(calloc(1, sizeof(*ledger)));

	ledger->ring = ring_buffer__new(gen->maps[MAP_USAGES], on_record, ledger, NULL);
	if (!ledger->ring) {
		free(ledger);
		return error_system(err, -errno, "cannot map the program's reports");
	}
	ledger_read(ledger);
	ledger->visit = visit;
	ledger->context = context;
	*result = ledger;
	return 0;
}

void ledger_close(struct ledger *ledger)
{
	if (ledger)
		ring_buffer__free(ledger->ring);
	free(ledger);
}

void ledger_read(struct ledger *ledger)
{
	ledger->visited = 0;
	ring_buffer__consume(ledger->ring);
}

int ledger_debit(const struct generation *gen, const struct remote_debt *debts, size_t count,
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
