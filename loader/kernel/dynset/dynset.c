#include "kernel/dynset/dynset.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/dynset/batch.h"
#include "kernel/dynset/classes.h"
#include "kernel/dynset/earned.h"

/* After the change, so that a watcher that has seen this number has seen the change. */
static void note_change(const struct generation *gen)
{
	__atomic_fetch_add(&gen->dynset_index->changes, 1, __ATOMIC_SEQ_CST);
}

static const struct dynset_scope *scope_of(const struct generation *gen,
					   const struct dynset_key *key)
{
	return &gen->dynset_index->classes[key->class_id % MAX_DYNSET_CLASSES].scope;
}

static bool is_earned(const struct generation *gen, const struct dynset_key *key)
{
	return scope_of(gen, key)->limit[0];
}

/* An earned entry only expires: its place in the queue `earned` is the program's to give up. */
static int lift(const struct generation *gen, const struct dynset_key *key, struct error *err)
{
	int map = gen->maps[MAP_DYNSET];
	int ret = is_earned(gen, key) ? bpf_map_update_elem(map, key, &(__u64){ 0 }, BPF_EXIST)
				      : bpf_map_delete_elem(map, key);

	return ret && ret != -ENOENT ? error_system(err, ret, "cannot lift a ban or a membership")
				     : 0;
}

/* When the last entry ends, of those that the filter may not show, or of all. */
static __u64 last_expiry_ns(const struct dynset_index *dynset_index, bool unfiltered)
{
	__u64 last_ns = 0;

	for (__u64 i = 0; i < MIN(dynset_index->nr_classes, MAX_DYNSET_CLASSES); i++) {
		const struct dynset_class *class_id = &dynset_index->classes[i];
		__u64 until_ns = __atomic_load_n(&class_id->until_ns, __ATOMIC_SEQ_CST);

		if (!unfiltered || class_id->scope.length < filter_prefix(class_id->scope.ipv6))
			last_ns = MAX(last_ns, until_ns);
	}
	return last_ns;
}

/*
 * Spares packets the search for entries that are gone. The program raises a class's expiry before
 * this bound, so a second look finds any entry that it earned while the bound was still high.
 */
static void lower_bound(struct dynset_index *dynset_index, bool unfiltered)
{
	__u64 *bound_ns = unfiltered ? &dynset_index->unfiltered_until_ns : &dynset_index->until_ns;
	__u64 old_ns = *bound_ns, last_ns = last_expiry_ns(dynset_index, unfiltered);

	if (last_ns < old_ns && __sync_bool_compare_and_swap(bound_ns, old_ns, last_ns))
		__sync_bool_compare_and_swap(bound_ns, last_ns,
					     last_expiry_ns(dynset_index, unfiltered));
}

/*
 * Deletes the operator's expired entries, and lets each class that no program writes to end with
 * its last entry, so that an empty one costs no lookup and can be used again. Returns how many of
 * the operator's entries are left.
 */
static int sweep(const struct generation *gen, struct error *err)
{
	__u64 now_ns = generation_now_ns(gen), last_ns[MAX_DYNSET_CLASSES] = {};
	struct batch all;
	int ret = batch_read(gen, &all, err), left = 0;

	for (__u32 i = 0; !ret && i < all.count; i++) {
		__u64 *class_ns = &last_ns[all.keys[i].class_id % MAX_DYNSET_CLASSES];

		if (all.until_ns[i] > now_ns) {
			*class_ns = MAX(*class_ns, all.until_ns[i]);
			left += !is_earned(gen, &all.keys[i]);
		} else if (!is_earned(gen, &all.keys[i])) {
			ret = lift(gen, &all.keys[i], err);
		}
	}
	for (__u64 i = 0; !ret && i < MIN(gen->dynset_index->nr_classes, MAX_DYNSET_CLASSES); i++)
		if (!dynset_class_is_claimed(&gen->dynset_index->classes[i]))
			gen->dynset_index->classes[i].until_ns = last_ns[i];
	lower_bound(gen->dynset_index, false);
	lower_bound(gen->dynset_index, true);
	batch_free(&all);
	return ret ?: left;
}

static int compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct dynset_key));
}

/* How many different keys of @batch the map does not have. */
static int count_new(const struct generation *gen, const struct batch *batch)
{
	struct dynset_key *keys = must(calloc(batch->count + 1, sizeof(*keys)));
	__u64 until_ns;
	int count = 0;

	memcpy(keys, batch->keys, batch->count * sizeof(*keys));
	qsort(keys, batch->count, sizeof(*keys), compare_keys);
	for (__u32 i = 0; i < batch->count; i++)
		if (!i || compare_keys(&keys[i - 1], &keys[i]))
			count += !!bpf_map_lookup_elem(gen->maps[MAP_DYNSET], &keys[i], &until_ns);
	free(keys);
	return count;
}

static int check_room(const struct generation *gen, const struct batch *batch, int used,
		      struct error *err)
{
	int wanted = used + batch->count > MAX_MANUAL_ENTRIES ? count_new(gen, batch) : 0;

	if (used + wanted <= MAX_MANUAL_ENTRIES)
		return 0;
	return error_set(err, -ENOSPC,
			 "no room for %d more: %d of %d bans and live group members are in use; "
			 "long lists belong in the policy",
			 wanted, used, MAX_MANUAL_ENTRIES);
}

/* The kernel allocates each entry, so it can fail part of the way. */
static int batch_write(const struct generation *gen, const struct batch *batch, struct error *err)
{
	__u32 count = batch->count;
	int map = gen->maps[MAP_DYNSET];
	struct batch before;
	int ret = batch_read(gen, &before, err);

	for (__u32 i = 0; !ret && i < batch->count; i++)
		dynset_announce(gen, &batch->keys[i], batch->until_ns[i]);
	if (!ret && (ret = bpf_map_update_batch(map, batch->keys, batch->until_ns, &count, NULL))) {
		error_system(err, ret, "cannot add bans or group members");
		for (__u32 i = 0; i < count; i++)
			bpf_map_delete_elem(map, &batch->keys[i]);
		for (__u32 i = 0; i < before.count; i++)
			if (!is_earned(gen, &before.keys[i]))
				bpf_map_update_elem(map, &before.keys[i], &before.until_ns[i],
						    BPF_NOEXIST);
	}
	batch_free(&before);
	return ret;
}

static int add_manual(const struct generation *gen, const struct dynset_entries *entries,
		      struct error *err)
{
	struct batch batch = batch_new(entries->count);
	int used = sweep(gen, err), ret = MIN(used, 0);
	__u64 now_ns = generation_now_ns(gen);
	struct error ignored;

	for (size_t i = 0; !ret && i < entries->count; i++) {
		const struct dynset_entry *entry = &entries->items[i];
		int class_id;

		if (entry->limit[0] || entry->until_ns <= now_ns)
			continue;
		class_id = dynset_class_for(gen, entry, err);
		ret = MIN(class_id, 0);
		batch.keys[batch.count] = (struct dynset_key){ entry->prefix.address, class_id };
		batch.until_ns[batch.count++] = entry->until_ns;
	}
	ret = ret ?: check_room(gen, &batch, used, err) ?: batch_write(gen, &batch, err);
	/* For classes that were taken in vain, and those whose last expiry has come forward. */
	sweep(gen, &ignored);
	batch_free(&batch);
	return ret;
}

int dynset_add(const struct generation *gen, const struct dynset_entries *entries,
	       struct error *err)
{
	size_t earned = 0;
	int ret;

	for (size_t i = 0; i < entries->count; i++)
		earned += !!entries->items[i].limit[0];
	ret = earned < entries->count ? add_manual(gen, entries, err) : 0;
	if (!ret && earned)
		ret = dynset_add_earned(gen, entries, err);
	note_change(gen);
	return ret;
}

static struct dynset_entry entry_at(const struct patterns *patterns, const struct batch *batch,
				    __u32 index)
{
	struct dynset_entry entry =
		patterns->entries[batch->keys[index].class_id % MAX_DYNSET_CLASSES];

	entry.prefix.address = batch->keys[index].address;
	entry.until_ns = batch->until_ns[index];
	return entry;
}

/* Reads the live entries that @filter accepts. Free @batch whatever it returns. */
static int batch_choose(const struct generation *gen, const struct patterns *patterns,
			dynset_filter *filter, const void *context, struct batch *batch,
			struct error *err)
{
	int ret = batch_read(gen, batch, err);
	__u64 now_ns = generation_now_ns(gen);
	__u32 kept = 0;

	for (__u32 i = 0; i < batch->count; i++) {
		struct dynset_entry entry = entry_at(patterns, batch, i);

		if (entry.until_ns <= now_ns ||
		    patterns->orphaned[batch->keys[i].class_id % MAX_DYNSET_CLASSES] ||
		    (filter && !filter(&entry, context)))
			continue;
		batch->keys[kept] = batch->keys[i];
		batch->until_ns[kept++] = entry.until_ns;
	}
	batch->count = kept;
	return ret;
}

bool entry_same_kind(const struct dynset_entry *a, const struct dynset_entry *b)
{
	return a->prefix.ipv6 == b->prefix.ipv6 && a->prefix.length == b->prefix.length &&
	       !strcmp(a->group, b->group) && !strcmp(a->limit, b->limit) &&
	       !memcmp(a->protocols, b->protocols, sizeof(a->protocols)) &&
	       !memcmp(&a->ports, &b->ports, sizeof(a->ports));
}

static int compare_entries(const void *left, const void *right)
{
	const struct dynset_entry *a = left, *b = right;

	return a->prefix.ipv6 - b->prefix.ipv6
		       ?: address_compare(a->prefix.address, b->prefix.address)
		       ?: a->prefix.length - b->prefix.length
		       ?: strcmp(a->group, b->group)
		       ?: strcmp(a->limit, b->limit)
		       ?: memcmp(&a->ports, &b->ports, sizeof(a->ports));
}

int dynset_list(const struct generation *gen, dynset_filter *filter, const void *context,
		struct dynset_entries *entries, struct error *err)
{
	struct patterns *patterns = patterns_read(gen);
	struct batch chosen;
	int ret = batch_choose(gen, patterns, filter, context, &chosen, err);

	*entries = (struct dynset_entries){};
	if (chosen.count) {
		entries->items = must(calloc(chosen.count, sizeof(*entries->items)));
		for (; entries->count < chosen.count; entries->count++)
			entries->items[entries->count] =
				entry_at(patterns, &chosen, entries->count);
		qsort(entries->items, entries->count, sizeof(*entries->items), compare_entries);
	}
	batch_free(&chosen);
	free(patterns);
	return ret;
}

int dynset_remove(const struct generation *gen, dynset_filter *filter, const void *context,
		  struct error *err)
{
	struct patterns *patterns = patterns_read(gen);
	struct batch chosen;
	int ret = batch_choose(gen, patterns, filter, context, &chosen, err);

	for (__u32 i = 0; !ret && i < chosen.count; i++)
		ret = lift(gen, &chosen.keys[i], err);
	if (chosen.count)
		note_change(gen);
	ret = ret ?: sweep(gen, err);
	batch_free(&chosen);
	free(patterns);
	return ret < 0 ? ret : (int)chosen.count;
}

int dynset_tidy(const struct generation *gen, struct error *err)
{
	struct patterns *patterns;
	struct batch all;
	int ret;

	if (!gen->dynset_index->nr_classes)
		return 0;
	patterns = patterns_read(gen);
	ret = batch_read(gen, &all, err);
	for (__u32 i = 0; !ret && i < all.count; i++)
		if (all.until_ns[i] &&
		    patterns->orphaned[all.keys[i].class_id % MAX_DYNSET_CLASSES])
			ret = lift(gen, &all.keys[i], err);
	note_change(gen);
	ret = ret ?: sweep(gen, err);
	batch_free(&all);
	free(patterns);
	return MIN(ret, 0);
}
