/* Listing and counting entries. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/dynset/internal.h"

#define BATCH_ENTRIES 1024
#define STEP_BATCHES 16

struct batch batch_new(size_t room)
{
	return (struct batch){ .keys = must(calloc(room + 1, sizeof(struct dynset_key))),
			       .until_ns = must(calloc(room + 1, sizeof(__u64))) };
}

void batch_free(struct batch *batch)
{
	free(batch->keys);
	free(batch->until_ns);
	free(batch->classes);
}

int batch_read(const struct generation *gen, struct batch *batch, struct error *err)
{
	__u32 cursor, count = MAX_DYNSET_ENTRIES;
	int ret;

	*batch = batch_new(MAX_DYNSET_ENTRIES);
	if (!gen->dynset_index->nr_classes)
		return 0;
	ret = bpf_map_lookup_batch(gen->maps[MAP_DYNSET], NULL, &cursor, batch->keys,
				   batch->until_ns, &count, NULL);
	/* -ENOENT is the end of the map, which always fits. */
	if (ret && ret != -ENOENT)
		return error_system(err, ret, "cannot read the bans and group members");
	batch->count = count;
	return 0;
}

struct dynset_entry entry_of(const struct class_entries *classes, const struct dynset_key *key,
			     __u64 until_ns)
{
	struct dynset_entry entry = classes->entries[key->class_id % MAX_DYNSET_CLASSES];

	entry.prefix.address = key->address;
	entry.until_ns = until_ns;
	return entry;
}

int batch_choose(const struct generation *gen, dynset_filter *filter, const void *context,
		 struct batch *batch, struct error *err)
{
	struct class_entries *classes = class_entries_read(gen);
	int ret = batch_read(gen, batch, err);
	__u64 now_ns = generation_now_ns(gen);
	__u32 kept = 0;

	for (__u32 i = 0; i < batch->count; i++) {
		struct dynset_entry entry = entry_of(classes, &batch->keys[i], batch->until_ns[i]);

		if (entry.until_ns <= now_ns ||
		    classes->orphaned[batch->keys[i].class_id % MAX_DYNSET_CLASSES] ||
		    (filter && !filter(&entry, context)))
			continue;
		batch->keys[kept] = batch->keys[i];
		batch->until_ns[kept++] = entry.until_ns;
	}
	batch->count = kept;
	batch->classes = classes;
	return ret;
}

bool entry_same_kind(const struct dynset_entry *a, const struct dynset_entry *b)
{
	return a->prefix.ipv6 == b->prefix.ipv6 && a->prefix.length == b->prefix.length &&
	       !strcmp(a->group, b->group) && !strcmp(a->limit, b->limit) &&
	       !memcmp(a->protocols, b->protocols, sizeof(a->protocols)) &&
	       !memcmp(&a->ports, &b->ports, sizeof(a->ports));
}

int entry_compare(const void *left, const void *right)
{
	const struct dynset_entry *a = left, *b = right;

	return a->prefix.ipv6 - b->prefix.ipv6
		       ?: address_compare(a->prefix.address, b->prefix.address)
		       ?: a->prefix.length - b->prefix.length
		       ?: strcmp(a->group, b->group)
		       ?: strcmp(a->limit, b->limit)
		       ?: memcmp(&a->ports, &b->ports, sizeof(a->ports)) ?: memcmp(a->protocols, b->protocols, sizeof(a->protocols));
}

int dynset_list(const struct generation *gen, dynset_filter *filter, const void *context,
		struct dynset_entries *entries, struct error *err)
{
	struct batch chosen;
	int ret = batch_choose(gen, filter, context, &chosen, err);

	*entries = (struct dynset_entries){ .count = chosen.count };
	if (chosen.count) {
		entries->items = must(calloc(chosen.count, sizeof(*entries->items)));
		for (__u32 i = 0; i < chosen.count; i++)
			entries->items[i] =
				entry_of(chosen.classes, &chosen.keys[i], chosen.until_ns[i]);
		qsort(entries->items, entries->count, sizeof(*entries->items), entry_compare);
	}
	batch_free(&chosen);
	return ret;
}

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
