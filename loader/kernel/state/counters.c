#include "kernel/state/counters.h"

#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

#define REASON_NAME(name, ...) [REASON_##name] = #name,

const char *reason_name(enum reason reason)
{
	static const char *const names[] = { PASS_REASONS(REASON_NAME) REFUSE_REASONS(
		REASON_NAME) REASON_NAME(queued) NEWER_REASONS(REASON_NAME) };

	return names[reason];
}

/* Adds up a per-CPU value that is all 64-bit counters. */
static int sum_cpus(int map, __u32 key, void *sum, size_t size)
{
	int cpus = libbpf_num_possible_cpus();
	size_t words = size / sizeof(__u64);
	__u64 *values;
	int ret;

	if (cpus < 0)
		return cpus;
	values = must(calloc(cpus, size));
	ret = bpf_map_lookup_elem(map, &key, values);
	for (size_t i = 0; i < cpus * words; i++)
		((__u64 *)sum)[i % words] += values[i];
	free(values);
	return ret;
}

double queue_mean_delay_ms(const struct queue_counters *queue)
{
	return queue->delivered ? (double)queue->waited_us / 1000 / (double)queue->delivered : 0;
}

static void read_queue(const struct generation *gen, int limit, struct totals *totals)
{
	struct queue_counters *queue = &totals->queues[limit];
	bool served = gen->shared_state->queues_until_ns > generation_now_ns(gen);
	__u64 *rest = served ? &totals->waiting[limit] : &queue->overflowed;

	*queue = gen->shared_state->queues[gen->manifest->limits[limit].limit_id];
	*rest += queue->queued - MIN(queue->queued, queue->delivered + queue->overflowed);
}

static void counter_subtract(struct counter *from, const struct counter *part)
{
	from->packets -= MIN(part->packets, from->packets);
	from->bytes -= MIN(part->bytes, from->bytes);
}

/* Before layout 3, an old reason has only what the newer ones leave of its entry in `counters`. */
static int read_reasons(const struct generation *gen, struct counter reasons[REASON_COUNT])
{
	bool has_own_details = gen->manifest->layout >= 3;
	int ret = sum_cpus(gen->maps[MAP_COUNTERS], 0, reasons, sizeof(struct counters));

	if (gen->manifest->layout == 1)
		return ret;
	for (enum reason reason = 0; !ret && reason < REASON_COUNT; reason++) {
		if (!reason_has_detail(reason) || (reason < PUBLIC_REASONS && !has_own_details))
			continue;
		reasons[reason] = (struct counter){};
		ret = sum_cpus(gen->maps[MAP_DETAILS], reason_detail(reason), &reasons[reason],
			       sizeof(*reasons));
		if (!has_own_details)
			counter_subtract(&reasons[reason_in_public(reason)], &reasons[reason]);
	}
	return ret;
}

int counters_read(const struct generation *gen, struct totals *totals, struct error *err)
{
	int ret;

	*totals = (struct totals){ .live = gen->manifest->ifindex };
	ret = read_reasons(gen, totals->reasons);
	if (!ret)
		ret = sum_cpus(gen->maps[MAP_DETAILS], DETAIL_RESENT_ADMITTED, &totals->resent,
			       sizeof(totals->resent));
	if (!ret)
		ret = sum_cpus(gen->maps[MAP_DETAILS], DETAIL_COOKIE_RETURNED,
			       &totals->cookies_returned, sizeof(totals->cookies_returned));
	for (int i = 0; !ret && i < gen->nr_limits; i++)
		ret = sum_cpus(gen->maps[MAP_LIMIT_COUNTERS], gen->manifest->limits[i].limit_id,
			       &totals->limits[i], sizeof(totals->limits[i]));
	for (int i = 0; !ret && i < MAX_LIVE_LIMITS; i++)
		ret = sum_cpus(gen->maps[MAP_DETAILS], live_detail(i), &totals->live_limits[i],
			       sizeof(totals->live_limits[i]));
	for (int i = 0; !ret && i < 2 * MAX_IFACES; i++)
		if (gen->ifaces[i / 2].name[0])
			ret = sum_cpus(gen->maps[MAP_DETAILS], IFACE_DETAILS + i,
				       &totals->ifaces[i / 2][i % 2], sizeof(struct counter));
	if (ret)
		return error_system(err, ret, "cannot read the counters");

	for (int i = 0; i < gen->policy->limit_count; i++)
		read_queue(gen, i, totals);
	for (int reason = 0; reason < REASON_COUNT; reason++) {
		struct counter *sum = reason_refuses(reason) ? &totals->refused : &totals->passed;

		if (reason == REASON_queued)
			continue;
		sum->packets += totals->reasons[reason].packets;
		sum->bytes += totals->reasons[reason].bytes;
	}
	return 0;
}

/* Gives the first CPU @value, or zeros if that is NULL, and the others zeros. */
static int set_cpus(int map, __u32 key, const void *value, size_t size, struct error *err)
{
	int ret = libbpf_num_possible_cpus();

	if (ret > 0) {
		void *values = must(calloc(ret, size));

		if (value)
			memcpy(values, value, size);
		ret = bpf_map_update_elem(map, &key, values, BPF_ANY);
		free(values);
	}
	return ret ? error_system(err, ret, "cannot set counters") : 0;
}

static int clear_cpus(int map, __u32 key, size_t size, struct error *err)
{
	return set_cpus(map, key, NULL, size, err);
}

int counters_inherit(const struct generation *gen, const struct generation *old, struct error *err)
{
	struct counter reasons[REASON_COUNT] = {};
	int ret;

	if (old->manifest->layout >= 3)
		return 0;
	ret = read_reasons(old, reasons);
	if (ret)
		return error_system(err, ret, "cannot read the counters");
	for (enum reason reason = 0; !ret && reason < PUBLIC_REASONS; reason++)
		if (reason_has_detail(reason))
			ret = set_cpus(gen->maps[MAP_DETAILS], reason_detail(reason),
				       &reasons[reason], sizeof(*reasons), err);
	return ret;
}

int counters_clear_limit(const struct generation *gen, int limit, struct error *err)
{
	__u32 id = gen->manifest->limits[limit].limit_id;

	gen->shared_state->queues[id] = (struct queue_counters){};
	return clear_cpus(gen->maps[MAP_LIMIT_COUNTERS], id, sizeof(struct limit_counters), err);
}

int counters_clear_iface(const struct generation *gen, int place, struct error *err)
{
	int map = gen->maps[MAP_DETAILS], key = IFACE_DETAILS + 2 * place;

	return clear_cpus(map, key, sizeof(struct counter), err)
		       ?: clear_cpus(map, key + 1, sizeof(struct counter), err);
}
