#include "kernel/state/rates.h"

#include "base/util.h"
#include "kernel/bpf_util.h"

int row_read(const struct generation *gen, int limit, __u32 index, struct rate_class *row,
	     struct error *err)
{
	int ret = bpf_map_lookup_elem(gen->rows[limit], &index, row);

	return ret ? error_system(err, ret, "cannot read a limit's rate") : 0;
}

int row_write(const struct generation *gen, int limit, __u32 index, const struct rate_class *row,
	      struct error *err)
{
	int ret = bpf_map_update_elem(gen->rows[limit], &index, row, BPF_ANY);

	return ret ? error_system(err, ret, "cannot write a limit's rate") : 0;
}

struct rate_class row_configured(const struct generation *gen, int limit, int index)
{
	const struct limit *configured = limit_at(gen->policy, limit);

	return (struct rate_class){ .rate = configured->rows[index].rate.amount,
				    .burst = limit_burst(configured, index,
							 gen->manifest->frame_bytes) };
}

int row_read_effective(const struct generation *gen, int limit, __u32 index, struct rate_class *row,
		       struct error *err)
{
	const struct limit *configured = limit_at(gen->policy, limit);
	__u32 period_ms = configured->rows[index].rate.period_ms;
	int ret = row_read(gen, limit, index, row, err);

	if (ret)
		return ret;
	row->rate = MIN(row->rate, clock_max_rate(configured->count, period_ms));
	row->burst = MIN(row->burst, limit_max_burst(configured));
	return 0;
}

bool rows_edited(const struct generation *gen, int limit)
{
	struct error ignored;
	struct rate_class live;

	for (int i = 0; i < limit_at(gen->policy, limit)->row_count; i++) {
		struct rate_class configured = row_configured(gen, limit, i);

		if (row_read(gen, limit, i, &live, &ignored) || live.rate != configured.rate ||
		    live.burst != configured.burst)
			return true;
	}
	return false;
}
