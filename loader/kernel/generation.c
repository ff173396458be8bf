#include "kernel/generation.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/load/layout1.h"
#include "kernel/state/static_lists.h"

bool policy_is_guarded(const struct policy *policy)
{
	return policy->limit_count || policy->deny || policy_sets_fragments(policy);
}

int nr_limits(const struct policy *policy)
{
	return policy->limit_count + policy_is_guarded(policy);
}

const struct limit *limit_at(const struct policy *policy, int index)
{
	return index < policy->limit_count ? &policy->limits[index] : &policy->fragments;
}

const char *limit_name(const struct generation *gen, int number)
{
	static const char *const live_names[MAX_LIVE_LIMITS] = {
		"adaptive:1",  "adaptive:2",  "adaptive:3",  "adaptive:4",
		"adaptive:5",  "adaptive:6",  "adaptive:7",  "adaptive:8",
		"adaptive:9",  "adaptive:10", "adaptive:11", "adaptive:12",
		"adaptive:13", "adaptive:14", "adaptive:15", "adaptive:16",
	};

	if (number >= FIRST_LIVE_LIMIT && number < FIRST_LIVE_LIMIT + MAX_LIVE_LIMITS)
		return live_names[number - FIRST_LIVE_LIMIT];
	return number < gen->nr_limits ? limit_at(gen->policy, number)->name : NULL;
}

bool generation_needs_migration(const struct generation *gen)
{
	return gen->manifest->layout == 1;
}

int generation_find_limit(const struct generation *gen, const struct policy *policy, int index)
{
	struct error ignored;
	int found;

	if (!gen)
		return -1;
	if (index == policy->limit_count)
		return gen->nr_limits > gen->policy->limit_count ? gen->policy->limit_count : -1;
	found = policy_find_limit(gen->policy, policy->limits[index].name, &ignored);
	return found < 0 ? -1 : found;
}

bool generation_keeps_table(const struct generation *old, const struct generation *gen, int index)
{
	int was = generation_find_limit(old, gen->policy, index);

	return was >= 0 &&
	       old->manifest->limits[was].table_id == gen->manifest->limits[index].table_id;
}

int generation_check_whole(const struct generation *gen, struct error *err)
{
	static const enum aux_prog hooked[] = { AUX_SOCKOPS, AUX_DIVERT, AUX_SK_LOOKUP,
						AUX_EGRESS };

	for (size_t i = 0; i < ARRAY_SIZE(hooked); i++)
		if (gen->manifest->aux_prog_ids[hooked[i]] && gen->aux_progs[hooked[i]] < 0)
			return error_set(err, -ENOENT, "its %s program has been removed",
					 hooked[i] == AUX_SOCKOPS  ? "sockops"
					 : hooked[i] == AUX_EGRESS ? "egress"
								   : "diverting");
	if (gen->manifest->aux_prog_ids[AUX_GATE] && gen->aux_progs[AUX_GATE] < 0)
		return error_set(err, -ENOENT, "its program for the gate has been removed");
	for (int i = 0; i < gen->policy->limit_count; i++) {
		const struct limit *limit = &gen->policy->limits[i];
		__u32 ifindex;

		if (limit->action == ACTION_REDIRECT && if_nametoindex(limit->redirect) &&
		    (bpf_map_lookup_elem(gen->maps[MAP_REDIRECTS], &i, &ifindex) ||
		     ifindex != if_nametoindex(limit->redirect)))
			return error_set(err, -ESTALE, "limit %s: %s has been recreated",
					 limit->name, limit->redirect);
	}
	return 0;
}

int generation_find_iface(const struct generation *gen, __u32 ifindex)
{
	for (int place = 0; ifindex && place < MAX_IFACES; place++)
		if (gen->ifaces[place].ifindex == ifindex)
			return place;
	return -1;
}

__u64 generation_now_ns(const struct generation *gen)
{
	return gen->settings->simulation.now_ns ?: time_ns(CLOCK_MONOTONIC);
}

__u64 group_tag(const char *name)
{
	__u8 digest[DIGEST_BYTES];
	__u64 tag;

	crypto_generichash(digest, sizeof(digest), (const __u8 *)name, strlen(name), NULL, 0);
	memcpy(&tag, digest, sizeof(tag));
	return tag | 1;
}

bool program_is_ours(int program, char name[BPF_OBJ_NAME_LEN])
{
	struct bpf_prog_info info = {};
	__u32 len = sizeof(info);

	bpf_obj_get_info_by_fd(program, &info, &len);
	memcpy(name, info.name, sizeof(info.name));
	return !strcmp(name, PROGRAM_NAME);
}

static int read_manifest(struct generation *gen, struct error *err)
{
	struct bpf_prog_info info = {};
	__u32 len = sizeof(info);
	int ret = bpf_obj_get_info_by_fd(gen->program, &info, &len)
			  ?: bound_value_read(gen->program, MANIFEST_NAME, sizeof(*gen->manifest),
					      (void **)&gen->manifest);

	if (ret)
		return error_system(err, ret, "cannot read the program");
	gen->id = info.id;
	gen->chained = info.type == BPF_PROG_TYPE_EXT;
	if (!gen->manifest)
		return error_set(err, -EPROTO, "program %u has no manifest", gen->id);
	if (!gen->manifest->layout || gen->manifest->layout > LAYOUT_VERSION)
		return error_set(err, -EPROTO,
				 "its state has layout %u, and xdplimit " VERSION
				 " reads up to layout %u",
				 gen->manifest->layout, LAYOUT_VERSION);
	gen->policy_text = gen->manifest->policy;
	gen->version = gen->manifest->version;
	gen->identity = gen->manifest->secret.identity;
	if (gen->manifest->layout == 1)
		gen->ifaces[0].ifindex = gen->manifest->ifindex;
	else
		memcpy(gen->ifaces, gen->manifest->ifaces, sizeof(gen->ifaces));
	gen->frame_bytes = gen->manifest->frame_bytes;
	return 0;
}

static int open_map(__u32 id, int *fd, struct error *err)
{
	*fd = id ? bpf_map_get_fd_by_id(id) : -1;
	return id && *fd < 0 ? error_system(err, *fd, "cannot open map %u", id) : 0;
}

/* Layout 2 had only the samples, in a map of their own, and layout 1 none of this. */
static bool map_floods(struct generation *gen)
{
	if (gen->maps[MAP_LAYOUT2_SAMPLES] >= 0) {
		gen->samples = array_map(gen->maps[MAP_LAYOUT2_SAMPLES], sizeof(*gen->samples));
		return gen->samples;
	}
	if (gen->maps[MAP_FLOODS] < 0)
		return true;
	gen->floods = array_map(gen->maps[MAP_FLOODS], sizeof(*gen->floods));
	if (gen->floods)
		gen->samples = &gen->floods->samples;
	return gen->floods;
}

static int open_maps(struct generation *gen, struct error *err)
{
	const struct manifest *manifest = gen->manifest;
	int ret = 0;

	for (int i = 0; !ret && i < MAP_COUNT; i++)
		ret = open_map(manifest->map_ids[i], &gen->maps[i], err);
	while (gen->nr_limits < LIMIT_COUNT && manifest->limits[gen->nr_limits].rates_id)
		gen->nr_limits++;
	for (int i = 0; !ret && i < gen->nr_limits; i++)
		ret = open_map(manifest->limits[i].rates_id, &gen->rates[i], err)
			      ?: open_map(manifest->limits[i].table_id, &gen->tables[i], err);
	for (__u32 i = 0, id; !ret && i < MAX_GROUPS; i++)
		if (gen->policy->groups[i].map &&
		    !bpf_map_lookup_elem(gen->maps[MAP_GROUP_TRIES], &i, &id))
			ret = open_map(id, &gen->tries[i], err);
	if (ret)
		return ret;
	ret = manifest->layout == 1 ? layout1_complete(gen) : 0;
	if (ret)
		return error_system(err, ret, "cannot take up the state of layout 1");
	gen->sync_state = array_map(gen->maps[MAP_SYNC_STATE], sizeof(*gen->sync_state));
	gen->settings = array_map(gen->maps[MAP_SETTINGS], sizeof(*gen->settings));
	gen->dynset_index = array_map(gen->maps[MAP_DYNSET_INDEX], sizeof(*gen->dynset_index));
	gen->top_talkers = array_map(gen->maps[MAP_TOP_TALKERS], sizeof(*gen->top_talkers));
	gen->shared_state = array_map(gen->maps[MAP_SHARED_STATE], sizeof(*gen->shared_state));
	gen->control = array_map(gen->maps[MAP_CONTROL], sizeof(*gen->control));
	if (gen->maps[MAP_BASELINE] >= 0)
		gen->baseline = array_map(gen->maps[MAP_BASELINE], sizeof(*gen->baseline));
	if (!map_floods(gen) || !gen->control || !gen->settings || !gen->dynset_index ||
	    !gen->top_talkers || !gen->shared_state || !gen->sync_state ||
	    (gen->policy->adaptive.on && !gen->baseline))
		return error_system(err, -errno, "cannot map the program's state");
	return 0;
}

int generation_open(int program, struct generation **result, struct error *err)
{
	struct generation *gen = must(calloc(1, sizeof(*gen)));
	int ret;

	memset(gen->aux_progs, -1, sizeof(gen->aux_progs));
	memset(gen->maps, -1, sizeof(gen->maps));
	memset(gen->rates, -1, sizeof(gen->rates));
	memset(gen->tables, -1, sizeof(gen->tables));
	memset(gen->tries, -1, sizeof(gen->tries));
	gen->lists = list_view_new();
	gen->program = fcntl(program, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	ret = read_manifest(gen, err);
	if (!ret)
		ret = policy_parse(gen->manifest->policy, strlen(gen->manifest->policy),
				   "running policy", "/", &gen->policy, err);
	ret = ret ?: open_maps(gen, err);
	/* One is missing only if its pin was deleted, and then `attach` loads them all again. */
	for (int i = 0; !ret && i < AUX_PROG_COUNT; i++)
		if (gen->manifest->aux_prog_ids[i])
			gen->aux_progs[i] = bpf_prog_get_fd_by_id(gen->manifest->aux_prog_ids[i]);
	if (ret)
		generation_close(gen);
	else
		*result = gen;
	return ret;
}

int generation_open_id(__u32 id, struct generation **result, struct error *err)
{
	int program = bpf_prog_get_fd_by_id(id);
	int ret = program < 0 ? error_system(err, program, "cannot open program %u", id)
			      : generation_open(program, result, err);

	close_fd(&program);
	return ret;
}

void generation_close(struct generation *gen)
{
	if (!gen)
		return;
	list_view_free(gen->lists);
	array_unmap(gen->sync_state, sizeof(*gen->sync_state));
	if (gen->floods)
		array_unmap(gen->floods, sizeof(*gen->floods));
	else
		array_unmap(gen->samples, sizeof(*gen->samples));
	array_unmap(gen->baseline, sizeof(*gen->baseline));
	array_unmap(gen->control, sizeof(*gen->control));
	array_unmap(gen->settings, sizeof(*gen->settings));
	array_unmap(gen->top_talkers, sizeof(*gen->top_talkers));
	array_unmap(gen->shared_state, sizeof(*gen->shared_state));
	array_unmap(gen->dynset_index, sizeof(*gen->dynset_index));
	for (int i = 0; i < AUX_PROG_COUNT; i++)
		close_fd(&gen->aux_progs[i]);
	for (int i = 0; i < MAP_COUNT; i++)
		close_fd(&gen->maps[i]);
	for (int i = 0; i < LIMIT_COUNT; i++) {
		close_fd(&gen->rates[i]);
		close_fd(&gen->tables[i]);
	}
	for (int i = 0; i < MAX_GROUPS; i++)
		close_fd(&gen->tries[i]);
	close_fd(&gen->program);
	policy_free(gen->policy);
	free(gen->manifest);
	free(gen);
}
