#include "kernel/dynset/count.h"

#include <errno.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

#define BATCH_MARKS 1024
#define STEP_BATCHES 16

static int count_batch(const struct generation *gen, struct head_walk *walk, struct error *err)
{
	__u64 now_ns = generation_now_ns(gen), until_ns[BATCH_MARKS];
	__u32 count = BATCH_MARKS, *from = walk->under_way ? &walk->cursor : NULL;
	struct dynset_key keys[BATCH_MARKS];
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
static struct heads *heads_of(const struct policy *policy, __u64 tag, struct headcount *count)
{
	if (!tag)
		return &count->bans;
	for (int i = 0; i < policy->group_count; i++)
		if (group_tag(policy->groups[i].name) == tag)
			return &count->members[i];
	return NULL;
}

static void add_up(const struct generation *gen, const __u32 *live, struct headcount *count)
{
	*count = (struct headcount){};
	for (int i = 0; i < MAX_DYNSET_CLASSES; i++) {
		const struct dynset_scope *meaning = &gen->dynset_index->classes[i].meaning;
		struct heads *heads =
			live[i] ? heads_of(gen->policy, meaning->group_tag, count) : NULL;

		if (heads)
			*(meaning->limit[0] ? &heads->earned : &heads->manual) += live[i];
	}
}

int headcount_step(const struct generation *gen, struct head_walk *walk, struct headcount *count,
		   struct error *err)
{
	int ret, batches = 0;

	if (!walk->under_way)
		*walk = (struct head_walk){};
	do
		ret = count_batch(gen, walk, err);
	while (walk->under_way && ++batches < STEP_BATCHES);
	if (!ret && !walk->under_way)
		add_up(gen, walk->live, count);
	return ret;
}
