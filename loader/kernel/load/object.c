/* The built-in BPF object: choosing its programs and maps for a policy, and loading it. */
#include <errno.h>
#include <sodium.h>
#include <stdio.h>

#include "base/util.h"
#include "kernel/attach/xdp_hook.h"
#include "kernel/bpf_util.h"
#include "kernel/load/internal.h"
#include "kernel/specialise/specialise.h"
#include "kernel/state/group_tries.h"

#include "bpf/xdplimit.skel.h"

#define MAP_SPEC(id, ...) [id] = { __VA_ARGS__ },

static const struct map_spec {
	const char *name;
	__u32 features; /* any of which needs it, or ALWAYS */
	bool lasts;	/* the next generation takes it over */
} map_specs[MAP_COUNT] = { EACH_MAP(MAP_SPEC) };

static const struct aux_prog_spec {
	const char *name;
	enum bpf_prog_type type;
	__u32 features;		   /* any of which needs it */
	enum bpf_attach_type hook; /* where the kernel must know it at the load */
} aux_prog_specs[AUX_PROG_COUNT] = {
	[AUX_BIND_IPV4] = { "xdplimit_bind4", BPF_PROG_TYPE_CGROUP_SOCK, FEATURE_FLOWS,
			    BPF_CGROUP_INET4_POST_BIND },
	[AUX_BIND_IPV6] = { "xdplimit_bind6", BPF_PROG_TYPE_CGROUP_SOCK, FEATURE_FLOWS,
			    BPF_CGROUP_INET6_POST_BIND },
	[AUX_SOCKOPS] = { "xdplimit_sockets", BPF_PROG_TYPE_SOCK_OPS,
			  FEATURES_WITH_SOCKETS | FEATURE_COOKIES },
	[AUX_DIVERT] = { "xdplimit_divert", BPF_PROG_TYPE_SCHED_CLS, FEATURE_DIVERT },
	[AUX_CONN_RESYNC] = { "xdplimit_resync", BPF_PROG_TYPE_XDP, FEATURE_OPEN },
	[AUX_REINJECT] = { "xdplimit_reinject", BPF_PROG_TYPE_SCHED_CLS, FEATURE_QUEUES },
	[AUX_REMOTE_DEBT] = { "xdplimit_debts", BPF_PROG_TYPE_XDP, FEATURE_CLUSTER },
	[AUX_SK_LOOKUP] = { "xdplimit_lookup", BPF_PROG_TYPE_SK_LOOKUP, FEATURE_DIVERT,
			    BPF_SK_LOOKUP },
	[AUX_EGRESS] = { "xdplimit_egress", BPF_PROG_TYPE_SCHED_CLS, FEATURE_FLOWS },
	[AUX_GATE] = { "xdplimit_gate", BPF_PROG_TYPE_XDP, FEATURE_GATE },
};

struct object {
	const struct load_opts *opts;
	const struct plan *plan;
	struct xdplimit_bpf *skeleton;
	__u32 features;
	/* Only those that the policy needs. */
	struct bpf_program *aux_progs[AUX_PROG_COUNT];
	struct bpf_map *maps[MAP_COUNT];
	struct bpf_map *rates[LIMIT_COUNT];
	struct bpf_map *tables[LIMIT_COUNT];
};

void object_digest(__u8 digest[DIGEST_BYTES])
{
	size_t size;
	const void *bytes = xdplimit_bpf__elf_bytes(&size);

	crypto_generichash(digest, DIGEST_BYTES, bytes, size, NULL, 0);
}

static struct bpf_map *choose_map(const struct object *object, const char *name, bool needed)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object->skeleton->obj, name);

	bpf_map__set_autocreate(map, needed);
	return needed ? map : NULL;
}

/* Done first, because taking over a map also takes over its name. */
static void choose_maps(struct object *object)
{
	char name[32];

	for (int id = 0; id < MAP_COUNT; id++) {
		const struct map_spec *spec = &map_specs[id];

		if (spec->name)
			object->maps[id] =
				choose_map(object, spec->name,
					   !spec->features || spec->features & object->features);
	}
	choose_map(object, "group_trie", false);
	for (int i = 0; i < LIMIT_COUNT; i++) {
		snprintf(name, sizeof(name), "rates_%d", i);
		object->rates[i] = choose_map(object, name, i < nr_limits(object->opts->policy));
		snprintf(name, sizeof(name), "table_%d", i);
		object->tables[i] = choose_map(object, name, object->rates[i]);
	}
}

static int choose_programs(struct object *object)
{
	struct bpf_program *xdp = object->skeleton->progs.xdplimit;
	__u32 scratches = 1;

	bpf_program__set_type(xdp, BPF_PROG_TYPE_XDP);
	bpf_program__set_expected_attach_type(xdp, BPF_XDP);
	bpf_program__set_flags(xdp, object->opts->chained ? 0 : BPF_F_XDP_HAS_FRAGS);
	for (int i = 0; i < AUX_PROG_COUNT; i++) {
		const struct aux_prog_spec *spec = &aux_prog_specs[i];
		struct bpf_program *program =
			bpf_object__find_program_by_name(object->skeleton->obj, spec->name);

		bpf_program__set_type(program, spec->type);
		if (spec->hook)
			bpf_program__set_expected_attach_type(program, spec->hook);
		bpf_program__set_autoload(program, object->features & spec->features);
		if (object->features & spec->features) {
			object->aux_progs[i] = program;
			scratches = SCRATCH_COUNT;
		}
	}
	return bpf_map__set_max_entries(object->skeleton->maps.scratches, scratches);
}

/* Layout 1 had a map of one entry where the policy lacked the feature. */
static int take_over(struct bpf_map *map, int running)
{
	struct bpf_map_info info = {};
	__u32 len = sizeof(info);

	if (running < 0)
		return 0;
	return bpf_obj_get_info_by_fd(running, &info, &len)
		       ?: info.max_entries == bpf_map__max_entries(map)
			  ? bpf_map__reuse_fd(map, running)
			  : 0;
}

/* Before layout 3 the flows had no summaries, so flows_inherit() copies them. */
static bool is_taken_over(enum map_id id, const struct generation *running)
{
	return map_specs[id].lasts && (id != MAP_FLOWS || running->manifest->layout >= 3);
}

static __u32 flows_entries(const struct policy *policy)
{
	__u32 sets = PROOF_SETS + flow_sets(policy);

	return sets + sets / SUMMARIES_PER_ENTRY;
}

static int prepare_maps(const struct object *object)
{
	const struct generation *running = object->opts->running;
	const struct policy *policy = object->opts->policy;
	int ret = 0;

	if (object->maps[MAP_FLOWS])
		ret = bpf_map__set_max_entries(object->maps[MAP_FLOWS], flows_entries(policy));
	for (int id = 0; !ret && running && id < MAP_COUNT; id++)
		if (object->maps[id] && is_taken_over(id, running))
			ret = take_over(object->maps[id], running->maps[id]);
	for (int i = 0; !ret && i < nr_limits(policy); i++) {
		ret = bpf_map__set_max_entries(object->rates[i], limit_at(policy, i)->nr_classes)
			      ?: bpf_map__set_max_entries(object->tables[i],
							  object->plan->limits[i].entries);
		ret = ret ?: take_over(object->tables[i], object->plan->limits[i].kept_table);
	}
	return ret;
}

/* Binding keeps a map alive with the program, even if none of its remaining code uses it. */
static int bind_map(int program, const struct bpf_map *map, __u32 *id)
{
	*id = map ? object_id(bpf_map__fd(map)) : 0;
	return map ? bpf_prog_bind_map(program, bpf_map__fd(map), NULL) : 0;
}

static int bind_manifest(const struct object *object, int program)
{
	struct manifest *manifest = object->plan->manifest;
	int ret = 0;

	for (int id = 0; !ret && id < MAP_COUNT; id++)
		ret = bind_map(program, object->maps[id], &manifest->map_ids[id]);
	for (int i = 0; !ret && i < LIMIT_COUNT; i++)
		ret = bind_map(program, object->rates[i], &manifest->limits[i].rates_id)
			      ?: bind_map(program, object->tables[i],
					  &manifest->limits[i].table_id);
	if (ret)
		return ret;
	object_digest(manifest->object_digest);
	for (int i = 0; i < AUX_PROG_COUNT; i++)
		if (object->aux_progs[i])
			manifest->aux_prog_ids[i] =
				object_id(bpf_program__fd(object->aux_progs[i]));

	return bound_value_write(program, MANIFEST_NAME, manifest, object->plan->manifest_bytes);
}

static int load(struct object *object, struct generation **gen, struct error *err)
{
	struct xdplimit_bpf *skeleton = object->skeleton;
	bool chained = object->opts->chained;
	int ret, program;

	config_compile(object->opts, object->plan->manifest, &skeleton->rodata->config);
	specialiser_use(skeleton->obj, skeleton->maps.rodata, object->opts->unoptimised);
	object->features = skeleton->rodata->config.features;
	choose_maps(object);
	ret = choose_programs(object) ?: prepare_maps(object);
	if (!ret)
		ret = chained ? chain_load(skeleton->obj, skeleton->progs.xdplimit)
			      : xdplimit_bpf__load(skeleton);
	if (ret && specialiser_complaint())
		return error_set(err, ret, "cannot load the program: %s", specialiser_complaint());
	if (ret)
		return error_set(
			err, ret, "cannot load the program%s: %s; %s",
			chained ? " as an extension, which --chain needs" : "", bpf_log_reason(ret),
			ret == -ENOMEM ? "lower max-sources"
				       : "run again with XDPLIMIT_DEBUG=1 for the kernel's log");

	ret = group_tries_link(object->opts, skeleton->obj);
	if (ret)
		return error_system(err, ret, "cannot make the maps of the groups");
	program = bpf_program__fd(skeleton->progs.xdplimit);
	ret = bind_manifest(object, program);
	if (ret)
		return error_system(err, ret, "cannot store the policy with the program");
	return generation_open(program, gen, err);
}

int object_load(const struct load_opts *opts, const struct plan *plan, struct generation **gen,
		struct error *err)
{
	struct object object = { opts, plan };
	int ret;

	bpf_log_capture();
	object.skeleton = specialiser_register() ? NULL : xdplimit_bpf__open();
	if (!object.skeleton)
		return error_system(err, -errno, "cannot open the built-in program");
	ret = load(&object, gen, err);
	xdplimit_bpf__destroy(object.skeleton);
	return ret;
}
