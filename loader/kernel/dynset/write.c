/* Adding and lifting entries. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/dynset/internal.h"

/* After the change, so that whoever has seen this number has seen the change. */
static void note_change(const struct generation *gen)
{
	__atomic_fetch_add(&gen->dynset_index->changes, 1, __ATOMIC_SEQ_CST);
}

static bool is_earned(const struct generation *gen, const struct dynset_key *key)
{
	return gen->dynset_index->classes[key->class_id % MAX_DYNSET_CLASSES].scope.limit[0];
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
		const struct dynset_class *cls = &dynset_index->classes[i];
		__u64 until_ns = __atomic_load_n(&cls->until_ns, __ATOMIC_SEQ_CST);

		if (!unfiltered || cls->scope.length < filter_prefix(cls->scope.ipv6))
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
	/* Frees the classes that a failure left empty, and lowers the expiries of the others. */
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

static int unheard(int code, struct error *err)
{
	return error_set(err, code,
			 "done on this node, but the cluster will not hear of all of it: %s",
			 code == -E2BIG ? "too many edits wait for 'xdplimit run' to reach Redis"
					: error_words(code));
}

int dynset_impose(const struct generation *gen, const struct dynset_entries *entries,
		  struct error *err)
{
	int skipped = dynset_add(gen, entries, err), ret = 0;

	for (size_t i = 0; skipped >= 0 && !ret && i < entries->count; i++)
		ret = journal_note(gen, &entries->items[i], entries->items[i].until_ns);
	note_change(gen);
	return ret ? unheard(ret, err) : skipped;
}

int batch_lift(const struct generation *gen, const struct batch *batch, struct error *err)
{
	int ret = 0;

	for (__u32 i = 0; !ret && i < batch->count; i++)
		ret = lift(gen, &batch->keys[i], err);
	if (batch->count)
		note_change(gen);
	return ret ?: (int)batch->count;
}

/* The note comes first: to the service, an entry that is merely absent has been lost. */
int dynset_lift(const struct generation *gen, dynset_filter *filter, const void *context,
		struct error *err)
{
	struct batch chosen;
	int ret = batch_choose(gen, filter, context, &chosen, err), failure = 0;

	for (__u32 i = 0; i < chosen.count; i++) {
		struct dynset_entry entry =
			entry_of(chosen.classes, &chosen.keys[i], chosen.until_ns[i]);

		failure = journal_note(gen, &entry, 0) ?: failure;
	}
	ret = ret ?: batch_lift(gen, &chosen, err);
	batch_free(&chosen);
	return ret >= 0 && failure ? unheard(failure, err) : ret;
}

int dynset_remove(const struct generation *gen, dynset_filter *filter, const void *context,
		  struct error *err)
{
	int count = dynset_lift(gen, filter, context, err),
	    ret = count < 0 ? count : sweep(gen, err);

	return ret < 0 ? ret : count;
}

int dynset_tidy(const struct generation *gen, struct error *err)
{
	struct class_entries *classes;
	struct batch all;
	int ret;

	if (!gen->dynset_index->nr_classes)
		return 0;
	classes = class_entries_read(gen);
	ret = batch_read(gen, &all, err);
	for (__u32 i = 0; !ret && i < all.count; i++)
		if (all.until_ns[i] && classes->orphaned[all.keys[i].class_id % MAX_DYNSET_CLASSES])
			ret = lift(gen, &all.keys[i], err);
	note_change(gen);
	ret = ret ?: sweep(gen, err);
	batch_free(&all);
	free(classes);
	return MIN(ret, 0);
}
