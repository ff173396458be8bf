#include "kernel/state/rates.h"

#include "base/util.h"
#include "kernel/bpf_util.h"

int rate_class_read(const struct generation *gen, int limit, __u32 index, struct rate_class *cls,
		    struct error *err)
{
	int ret = bpf_map_lookup_elem(gen->rates[limit], &index, cls);

	return ret ? error_system(err, ret, "cannot read a limit's rate") : 0;
}

int rate_class_write(const struct generation *gen, int limit, __u32 index,
		     const struct rate_class *cls, struct error *err)
{
	int ret = bpf_map_update_elem(gen->rates[limit], &index, cls, BPF_ANY);

	return ret ? error_system(err, ret, "cannot write a limit's rate") : 0;
}

struct rate_class rate_class_configured(const struct generation *gen, int limit, int index)
{
	const struct limit *configured = limit_at(gen->policy, limit);

	return (struct rate_class){ .rate = configured->classes[index].rate.amount,
				    .burst = limit_burst(configured, index,
							 gen->manifest->frame_bytes) };
}

int rate_class_read_effective(const struct generation *gen, int limit, __u32 index,
			      struct rate_class *cls, struct error *err)
{
	const struct limit *configured = limit_at(gen->policy, limit);
	__u32 period_ms = configured->classes[index].rate.period_ms;
	int ret = rate_class_read(gen, limit, index, cls, err);

	if (ret)
		return ret;
	cls->rate = MIN(cls->rate, clock_max_rate(configured->count, period_ms));
	cls->burst = MIN(cls->burst, limit_max_burst(configured));
	return 0;
}

bool rate_classes_edited(const struct generation *gen, int limit)
{
	struct error ignored;
	struct rate_class live;

	for (int i = 0; i < limit_at(gen->policy, limit)->nr_classes; i++) {
		struct rate_class configured = rate_class_configured(gen, limit, i);

		if (rate_class_read(gen, limit, i, &live, &ignored) ||
		    live.rate != configured.rate || live.burst != configured.burst)
			return true;
	}
	return false;
}
