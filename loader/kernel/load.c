/* A blueprint to a loaded program. Nothing here changes what the running one does. */
#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"
#include "kernel/chain.h"
#include "kernel/counters.h"
#include "kernel/listed.h"
#include "kernel/objects.h"
#include "kernel/plan.h"
#include "kernel/rosters.h"
#include "kernel/rows.h"
#include "maps/cluster.h"
#include "maps/conn_count.h"

#include "bpf/xdplimit.skel.h"

static const char *const map_names[MAP_COUNT] = {
	[MAP_COUNTERS] = "counters",
	[MAP_LIMIT_COUNTERS] = "limit_counters",
	[MAP_RATE_CLOCKS] = "class_ids",
	[MAP_BUDGETS] = "budgets",
	[MAP_SETTINGS] = ".bss",
	[MAP_SIEVE] = "sieve",
	[MAP_LIST_BLOCKS] = "list_blocks",
	[MAP_RANGES4] = "ranges4",
	[MAP_RANGES6] = "ranges6",
	[MAP_DYNSET_INDEX] = "dynset_index",
	[MAP_DYNSET] = "marks",
	[MAP_EARNED] = "earned",
	[MAP_STRIKES] = "strikes",
	[MAP_REDIRECTS] = "redirects",
	[MAP_XSKS] = "sockets",
	[MAP_QUEUE_METAS] = "queue_metas",
	[MAP_TOP_TALKERS] = "top_talkers",
	[MAP_SHARED_STATE] = "shared_state",
	[MAP_SYN_CACHE] = "syns",
	[MAP_KNOWN] = "known",
	[MAP_CONNECTIONS] = "connections",
	[MAP_PREEXISTING] = "preexisting",
	[MAP_DIVERTERS] = "diverters",
	[MAP_UNREPORTED] = "unreported",
	[MAP_USAGES] = "usages",
};

/* Every generation takes these over. */
static const enum map_id lasting_maps[] = { MAP_COUNTERS,     MAP_LIMIT_COUNTERS, MAP_RATE_CLOCKS,
					    MAP_BUDGETS,      MAP_DYNSET_INDEX,	  MAP_DYNSET,
					    MAP_EARNED,	      MAP_XSKS,		  MAP_TOP_TALKERS,
					    MAP_SHARED_STATE, MAP_DIVERTERS };

/* Only a policy with the feature pays for these, so only such a one can hand them on. */
static const struct feature_map {
	enum map_id id;
	__u32 features;
	__u32 entries;
} feature_maps[] = {
	{ MAP_STRIKES, FEATURE_PENALTIES, STRIKE_SETS },
	{ MAP_QUEUE_METAS, FEATURE_QUEUES, QUEUE_METAS + 1 },
	{ MAP_SYN_CACHE, FEATURE_OPEN | FEATURE_DIVERT, SYN_NOTES },
	{ MAP_KNOWN, FEATURE_KNOWN, KNOWN_SETS },
	{ MAP_CONNECTIONS, FEATURE_OPEN, MAX_CONNECTIONS },
	{ MAP_PREEXISTING, FEATURE_OPEN, MAX_PREEXISTING },
	{ MAP_UNREPORTED, FEATURE_CLUSTER, USAGE_SETS },
	{ MAP_USAGES, FEATURE_CLUSTER, USAGE_RING_BYTES },
};

static const struct {
	const char *name;
	__u32 features; /* any of which needs it */
} aux_progs[AUX_PROG_COUNT] = {
	[AUX_SOCKOPS] = { "xdplimit_sockets", FEATURE_OPEN | FEATURE_KNOWN | FEATURE_TRUST },
	[AUX_DIVERT] = { "xdplimit_divert", FEATURE_DIVERT },
	[AUX_CONN_RESYNC] = { "xdplimit_audit", FEATURE_OPEN },
	[AUX_REINJECT] = { "xdplimit_inlet", FEATURE_QUEUES },
	[AUX_REMOTE_DEBT] = { "xdplimit_debit", FEATURE_CLUSTER },
};

struct loader {
	const struct load_opts *opts;
	struct plan plan;
	struct xdplimit_bpf *object;
	struct bpf_program *aux_progs[AUX_PROG_COUNT]; /* those that the policy needs */
	struct bpf_map *maps[MAP_COUNT];
	struct bpf_map *rows[LIMIT_COUNT];
	struct bpf_map *tables[LIMIT_COUNT];
};

static void object_digest(__u8 digest[DIGEST_BYTES])
{
	size_t size;
	const void *bytes = xdplimit_bpf__elf_bytes(&size);

	crypto_generichash(digest, DIGEST_BYTES, bytes, size, NULL, 0);
}

/* Done first, because taking over a map also takes over its name. */
static void find_maps(struct loader *loader)
{
	const struct bpf_object *object = loader->object->obj;
	char name[32];

	for (int id = 0; id < MAP_COUNT; id++)
		loader->maps[id] = bpf_object__find_map_by_name(object, map_names[id]);
	for (int i = 0; i < LIMIT_COUNT; i++) {
		snprintf(name, sizeof(name), "rows_%d", i);
		loader->rows[i] = bpf_object__find_map_by_name(object, name);
		snprintf(name, sizeof(name), "table_%d", i);
		loader->tables[i] = bpf_object__find_map_by_name(object, name);
	}
}

static int choose_aux_progs(struct loader *loader)
{
	__u32 features = policy_features(loader->opts->policy), scratches = 1;

	for (int i = 0; i < AUX_PROG_COUNT; i++) {
		struct bpf_program *program =
			bpf_object__find_program_by_name(loader->object->obj, aux_progs[i].name);

		bpf_program__set_autoload(program, features & aux_progs[i].features);
		if (features & aux_progs[i].features) {
			loader->aux_progs[i] = program;
			scratches = 1 + AUX_PROG_COUNT;
		}
	}
	return bpf_map__set_max_entries(loader->object->maps.scratches, scratches);
}

static int prepare_lists(const struct loader *loader)
{
	const struct manifest_lists *lists = &loader->plan.manifest->lists;
	const __u32 entries[MAP_COUNT] = {
		[MAP_SIEVE] = sieve_words(lists->sieve_shift),
		[MAP_LIST_BLOCKS] = lists->index[0].blocks + lists->index[1].blocks,
		[MAP_RANGES4] = lists->ranges[0],
		[MAP_RANGES6] = lists->ranges[1],
	};
	int ret = 0;

	for (int id = MAP_SIEVE; !ret && id <= MAP_RANGES6; id++)
		ret = loader->plan.keeps_lists
			      ? bpf_map__reuse_fd(loader->maps[id], loader->opts->running->maps[id])
			      : bpf_map__set_max_entries(loader->maps[id], entries[id] ?: 1);
	return ret;
}

static int prepare_feature_map(const struct loader *loader, const struct feature_map *map)
{
	const struct generation *running = loader->opts->running;

	if (!(policy_features(loader->opts->policy) & map->features))
		return 0;
	if (running && policy_features(running->policy) & map->features)
		return bpf_map__reuse_fd(loader->maps[map->id], running->maps[map->id]);
	return bpf_map__set_max_entries(loader->maps[map->id], map->entries);
}

static int prepare_maps(const struct loader *loader)
{
	const struct generation *running = loader->opts->running;
	const struct policy *policy = loader->opts->policy;
	int ret = prepare_lists(loader);

	for (size_t i = 0; !ret && i < ARRAY_SIZE(feature_maps); i++)
		ret = prepare_feature_map(loader, &feature_maps[i]);
	for (size_t i = 0; !ret && running && i < ARRAY_SIZE(lasting_maps); i++)
		if (running->maps[lasting_maps[i]] >= 0)
			ret = bpf_map__reuse_fd(loader->maps[lasting_maps[i]],
						running->maps[lasting_maps[i]]);

	for (int i = 0; !ret && i < nr_limits(policy); i++) {
		struct bpf_map *table = loader->tables[i];

		ret = bpf_map__set_max_entries(loader->rows[i], limit_at(policy, i)->row_count)
			      ?: bpf_map__set_max_entries(table, loader->plan.limits[i].entries);
		if (!ret && running && loader->plan.limits[i].keeps_table)
			ret = bpf_map__reuse_fd(table,
						running->tables[loader->plan.limits[i].ancestor]);
	}
	return ret;
}

/* Binding keeps a map alive with the program, even if none of its remaining code uses it. */
static int bind_map(int program, const struct bpf_map *map, __u32 *id)
{
	*id = object_id(bpf_map__fd(map));
	return bpf_prog_bind_map(program, bpf_map__fd(map), NULL);
}

static int bind_manifest(const struct loader *loader, int program)
{
	struct manifest *manifest = loader->plan.manifest;
	__u32 key = 0;
	int ret = 0, fd;

	for (int id = 0; !ret && id < MAP_COUNT; id++)
		ret = bind_map(program, loader->maps[id], &manifest->map_ids[id]);
	for (int i = 0; !ret && i < nr_limits(loader->opts->policy); i++)
		ret = bind_map(program, loader->rows[i], &manifest->limits[i].rows_id)
			      ?: bind_map(program, loader->tables[i],
					  &manifest->limits[i].table_id);
	if (ret)
		return ret;
	object_digest(manifest->object_digest);
	for (int i = 0; i < AUX_PROG_COUNT; i++)
		if (loader->aux_progs[i])
			manifest->aux_prog_ids[i] =
				object_id(bpf_program__fd(loader->aux_progs[i]));

	fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, MANIFEST_NAME, sizeof(key),
			    loader->plan.manifest_bytes, 1, NULL);
	if (fd < 0)
		return fd;
	ret = bpf_map_update_elem(fd, &key, manifest, BPF_ANY)
		      ?: bpf_prog_bind_map(program, fd, NULL);
	close(fd);
	return ret;
}

static int start_limit(const struct loader *loader, const struct generation *gen, int index,
		       struct error *err)
{
	const struct limit *limit = limit_at(gen->policy, index);
	__u32 ifindex = gen->manifest->limits[index].redirect_ifindex;
	int ancestor = loader->plan.limits[index].ancestor;
	int ret = ancestor < 0 ? counters_clear_limit(gen, index, err) : 0;

	if (!ret && ifindex &&
	    bpf_map_update_elem(gen->maps[MAP_REDIRECTS], &index, &ifindex, BPF_ANY))
		return error_system(err, -errno, "limit %s: cannot redirect to %s", limit->name,
				    limit->redirect);
	for (int i = 0; !ret && i < limit->row_count; i++) {
		struct rate_class row = row_configured(gen, index, i);

		if (loader->opts->keep_rates && ancestor >= 0)
			ret = row_read(loader->opts->running, ancestor, i, &row, err);
		ret = ret ?: row_write(gen, index, i, &row, err);
	}
	return ret;
}

static int load(struct loader *loader, struct generation **gen, struct error *err)
{
	bool chained = loader->opts->chained;
	int ret, program;

	libbpf_listen();
	loader->object = xdplimit_bpf__open();
	if (!loader->object)
		return error_system(err, -errno, "cannot open the built-in program");
	config_compile(loader->opts, loader->plan.manifest, &loader->object->rodata->config);
	find_maps(loader);
	loader->object->rodata->config.chained = chained;
	ret = choose_aux_progs(loader) ?: prepare_maps(loader);
	if (!ret)
		ret = chained ? chain_load(loader->object->obj, loader->object->progs.xdplimit)
			      : xdplimit_bpf__load(loader->object);
	if (ret)
		return error_set(err, ret, "cannot load the program%s: %s%s",
				 chained ? " as an extension, which --chain needs" : "",
				 libbpf_reason(ret), ret == -ENOMEM ? "; lower max-sources" : "");

	program = bpf_program__fd(loader->object->progs.xdplimit);
	ret = bind_manifest(loader, program);
	if (ret)
		return error_system(err, ret, "cannot store the policy with the program");
	return generation_open(program, gen, err);
}

/* Fills the maps that are the new generation's own. */
static int start(const struct loader *loader, const struct generation *gen, struct error *err)
{
	const struct load_opts *opts = loader->opts;
	int ret = opts->lists ? listed_fill(gen, opts->lists, err) : 0;

	gen->settings->deadline_ns = opts->deadline_ns;
	if (opts->running)
		gen->settings->simulation = opts->running->settings->simulation;
	for (int i = 0; !ret && i < nr_limits(gen->policy); i++)
		ret = start_limit(loader, gen, i, err);
	return ret ?: rosters_enrol_penalties(gen, opts, err);
}

int generation_load(const struct load_opts *opts, struct generation **result, struct error *err)
{
	struct loader loader = { .opts = opts };
	struct generation *gen = NULL;
	int ret;

	plan_make(opts, &loader.plan);
	ret = plan_check(opts, &loader.plan, err) ?: load(&loader, &gen, err);
	if (gen)
		ret = start(&loader, gen, err);
	if (ret)
		generation_close(gen);
	else
		*result = gen;
	xdplimit_bpf__destroy(loader.object);
	free(loader.plan.manifest);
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
	       wanted->frame_bytes == running->frame_bytes &&
	       !memcmp(wanted->lists.digest, running->lists.digest, DIGEST_BYTES);
	for (int i = 0; i < AUX_PROG_COUNT; i++)
		same &= !running->aux_prog_ids[i] || opts->running->aux_progs[i] >= 0;
	for (int i = 0; i < LIMIT_COUNT; i++)
		same &= wanted->limits[i].redirect_ifindex == running->limits[i].redirect_ifindex;
	free(wanted);

	for (int i = 0; same && !opts->keep_rates && i < nr_limits(opts->policy); i++)
		same = !rows_edited(opts->running, i);
	return same;
}
