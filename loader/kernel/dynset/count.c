#include "kernel/dynset/count.h"

#include <errno.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

#define BATCH_ENTRIES 1024
#define STEP_BATCHES 16

static int count_batch(const struct generation *gen, struct dynset_walk *walk, struct error *err)
{
	__u64 now_ns = generation_now_ns(gen), until_ns[BATCH_ENTRIES];
	__u32 count = BATCH_ENTRIES, *from = walk->under_way ? &walk->cursor : NULL;
	struct dynset_key keys[BATCH_ENTRIES];
	int ret;

	walk->under_way = false;
	if (gen->dynset_index->until_ns <= now_ns)
		return 0;
	ret = bpf_map_lookup_batch(gen->maps[MAP_DYNSET], from, &walk->cursor, keys, until_ns,
				   &count, NULL);
	/* -ENOENT comes with the last batch. */
	if (ret && ret != -ENOENT)
		return error_system(err, ret, "cannot count the bans and group members");
	for (__u32 i = 0; i < count; i++)
		walk->live[keys[i].class_id % MAX_DYNSET_CLASSES] += until_ns[i] > now_ns;
	walk->under_way = !ret;
	return 0;
}

/* NULL for a group that the policy no longer has. */
static struct entry_counts *counts_of(const struct policy *policy, __u64 tag,
				      struct dynset_count *count)
{
	if (!tag)
		return &count->bans;
	for (int i = 0; i < policy->group_count; i++)
		if (group_tag(policy->groups[i].name) == tag)
			return &count->members[i];
	return NULL;
}

static void add_up(const struct generation *gen, const __u32 *live, struct dynset_count *count)
{
	*count = (struct dynset_count){};
	for (int i = 0; i < MAX_DYNSET_CLASSES; i++) {
		const struct dynset_scope *scope = &gen->dynset_index->classes[i].scope;
		struct entry_counts *entry_counts =
			live[i] ? counts_of(gen->policy, scope->group_tag, count) : NULL;

		if (entry_counts)
			*(scope->limit[0] ? &entry_counts->earned : &entry_counts->manual) +=
				live[i];
	}
}

int dynset_count_step(const struct generation *gen, struct dynset_walk *walk,
		      struct dynset_count *count, struct error *err)
{
	int ret, batches = 0;

	if (!walk->under_way)
		*walk = (struct dynset_walk){};
	do
		ret = count_batch(gen, walk, err);
	while (walk->under_way && ++batches < STEP_BATCHES);
	if (!ret && !walk->under_way)
		add_up(gen, walk->live, count);
	return ret;
}
