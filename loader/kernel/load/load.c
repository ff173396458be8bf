/* A policy to a generation that is ready to attach, without changing what the running one does. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/dynset/dynset.h"
#include "kernel/flood/live_limits.h"
#include "kernel/load/internal.h"
#include "kernel/state/counters.h"
#include "kernel/state/rates.h"
#include "kernel/state/static_lists.h"
#include "kernel/state/throttle.h"
#include "kernel/tcp/flows.h"
#include "maps/public.h"

/* For a limit with an ID that another has left. */
static int clear_limit(const struct generation *gen, int index, struct error *err)
{
	for (int owner = 0; owner < THROTTLE_OWNERS; owner++)
		throttle_clear(gen, index, owner);
	return counters_clear_limit(gen, index, err);
}

static int start_limit(const struct load_opts *opts, const struct generation *gen, int index,
		       struct error *err)
{
	int ancestor = generation_find_limit(opts->running, gen->policy, index);
	int ret = ancestor < 0 ? clear_limit(gen, index, err) : 0;

	for (int i = 0; !ret && i < limit_at(gen->policy, index)->nr_classes; i++) {
		struct rate_class cls = rate_class_configured(gen, index, i);

		if (opts->keep_rates && ancestor >= 0)
			ret = rate_class_read(opts->running, ancestor, i, &cls, err);
		ret = ret ?: rate_class_write(gen, index, i, &cls, err);
	}
	return ret;
}

static int link_redirects(const struct generation *gen, struct error *err)
{
	for (int i = 0; i < gen->policy->limit_count; i++) {
		const struct limit *limit = &gen->policy->limits[i];
		__u32 ifindex = gen->manifest->limits[i].redirect_ifindex;

		if (ifindex && bpf_map_update_elem(gen->maps[MAP_REDIRECTS], &i, &ifindex, BPF_ANY))
			return error_system(err, -errno, "limit %s: cannot redirect to %s",
					    limit->name, limit->redirect);
	}
	return 0;
}

/* In one batch: an update of a map of maps waits for an RCU grace period. */
static int link_later_rates(const struct generation *gen, struct error *err)
{
	__u32 keys[LIMIT_COUNT], count = 0;
	int ret = 0;

	for (; (int)count < gen->nr_limits - DIRECT_LIMITS; count++)
		keys[count] = count;
	if (count)
		ret = bpf_map_update_batch(gen->maps[MAP_LATER_RATES], keys,
					   &gen->rates[DIRECT_LIMITS], &count, NULL);
	return ret ? error_system(err, ret, "cannot hand the program its rates") : 0;
}

static int name_limits(const struct generation *gen, struct error *err)
{
	for (__u32 i = 0; i < FIRST_LIVE_LIMIT + MAX_LIVE_LIMITS; i++) {
		struct limit_name named = {
			.counters_key = i < LIMIT_COUNT ? gen->manifest->limits[i].limit_id : ~0U
		};

		if (!limit_name(gen, (int)i))
			continue;
		strncpy(named.name, limit_name(gen, (int)i), sizeof(named.name) - 1);
		if (bpf_map_update_elem(gen->maps[MAP_LIMIT_NAMES], &i, &named, BPF_ANY))
			return error_system(err, -errno, "cannot name the limits");
	}
	return 0;
}

static bool inherits_lists(const struct load_opts *opts)
{
	return opts->running && !opts->lists;
}

int generation_stage(const struct load_opts *opts, struct generation **result, struct error *err)
{
	struct generation *gen = NULL;
	struct plan plan;
	int ret;

	plan_make(opts, &plan);
	ret = plan_check(opts, &plan, err) ?: object_load(opts, &plan, &gen, err);
	if (gen)
		ret = link_redirects(gen, err) ?: link_later_rates(gen, err) ?: name_limits(gen, err);
	if (gen && !ret && !inherits_lists(opts))
		ret = static_lists_stage(gen, opts->lists, err) ?: static_lists_install(gen, err);
	if (ret)
		generation_close(gen);
	else
		*result = gen;
	free(plan.manifest);
	return ret;
}

int generation_start(const struct load_opts *opts, const struct generation *gen, struct error *err)
{
	int ret = inherits_lists(opts) ? static_lists_inherit(gen, opts->running, err) : 0;

	gen->settings->deadline_ns = opts->deadline_ns;
	if (opts->running) {
		gen->settings->simulation = opts->running->settings->simulation;
		flows_inherit(gen, opts->running);
		live_limits_inherit(gen, opts->running);
		ret = ret ?: counters_inherit(gen, opts->running, err);
	}
	for (int i = 0; !ret && i < gen->nr_limits; i++)
		ret = start_limit(opts, gen, i, err);
	for (int place = 0; !ret && opts->running && place < MAX_IFACES; place++)
		if (gen->ifaces[place].name[0] &&
		    strcmp(gen->ifaces[place].name, opts->running->ifaces[place].name) != 0)
			ret = counters_clear_iface(gen, place, err);
	return ret ?: dynset_classes_for_penalties(gen, opts, err);
}

int generation_load(const struct load_opts *opts, struct generation **result, struct error *err)
{
	struct generation *gen = NULL;
	int ret = generation_stage(opts, &gen, err);

	if (gen)
		ret = generation_start(opts, gen, err);
	if (ret)
		generation_close(gen);
	else
		*result = gen;
	return ret;
}

bool generation_is_current(const struct load_opts *opts)
{
	const struct manifest *running = opts->running->manifest;
	struct manifest *wanted;
	struct plan plan;
	bool same;

	plan_make(opts, &plan);
	wanted = plan.manifest;
	object_digest(wanted->object_digest);
	same = !strcmp(wanted->policy, running->policy) &&
	       !strcmp(wanted->version, running->version) &&
	       !memcmp(wanted->object_digest, running->object_digest, DIGEST_BYTES) &&
	       wanted->frame_bytes == running->frame_bytes;
	for (int i = 0; i < MAX_IFACES; i++)
		same &= !wanted->ifaces[i].name[0] ||
			(running->ifaces[i].name[0] &&
			 wanted->ifaces[i].ifindex == running->ifaces[i].ifindex);
	for (int i = 0; i < AUX_PROG_COUNT; i++)
		same &= !running->aux_prog_ids[i] || opts->running->aux_progs[i] >= 0;
	for (int i = 0; i < LIMIT_COUNT; i++)
		same &= wanted->limits[i].redirect_ifindex == running->limits[i].redirect_ifindex;
	free(wanted);

	for (int i = 0; same && !opts->keep_rates && i < opts->running->nr_limits; i++)
		same = !rate_classes_edited(opts->running, i);
	return same;
}
