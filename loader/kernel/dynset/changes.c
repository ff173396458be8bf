/* What became of the entries between two scans. */
#include "base/util.h"
#include "kernel/dynset/internal.h"

/* Time spent resting, for each unit of time spent scanning. */
#define REST_RATIO 9

struct snapshot_item {
	struct dynset_key key;
	__u64 until_ns;
};

struct snapshot {
	struct snapshot_item *entries; /* the live ones, by class and address */
	size_t count;
	struct class_entries *classes;
	__u64 taken_ns;
	__u64 due_ns; /* the first expiry */
	__u64 changes;
	__u32 program_id;
};

struct dynset_changes {
	struct snapshot last;
	__u64 rested_ns;
};

static void snapshot_free(struct snapshot *snapshot)
{
	free(snapshot->entries);
	free(snapshot->classes);
}

static int compare_entries(const void *left, const void *right)
{
	const struct dynset_key *a = left, *b = right;

	return (int)a->class_id - (int)b->class_id ?: address_compare(a->address, b->address);
}

static bool same_scope(const struct class_entries *a, const struct class_entries *b,
		       size_t class_id)
{
	return entry_same_kind(&a->entries[class_id], &b->entries[class_id]);
}

/* Free @snapshot whatever it returns. */
static int snapshot_take(const struct generation *gen, struct snapshot *snapshot, struct error *err)
{
	__u64 changes = __atomic_load_n(&gen->dynset_index->changes, __ATOMIC_SEQ_CST);
	struct class_entries *before = class_entries_read(gen);
	struct batch all;
	int ret = batch_read(gen, &all, err);

	*snapshot = (struct snapshot){
		.entries = must(calloc(all.count + 1, sizeof(struct snapshot_item))),
		.classes = class_entries_read(gen),
		.taken_ns = generation_now_ns(gen),
		.due_ns = FOREVER,
		.changes = changes,
		.program_id = gen->id,
	};
	for (__u32 i = 0; i < all.count; i++) {
		size_t class_id = all.keys[i].class_id;

		/* A class that was taken meanwhile waits for the scan that its change brings. */
		if (all.until_ns[i] <= snapshot->taken_ns || class_id >= MAX_DYNSET_CLASSES ||
		    snapshot->classes->orphaned[class_id] ||
		    !same_scope(before, snapshot->classes, class_id))
			continue;
		snapshot->entries[snapshot->count++] =
			(struct snapshot_item){ all.keys[i], all.until_ns[i] };
		snapshot->due_ns = MIN(snapshot->due_ns, all.until_ns[i]);
	}
	batch_free(&all);
	free(before);
	qsort(snapshot->entries, snapshot->count, sizeof(struct snapshot_item), compare_entries);
	return ret;
}

/* Finds the key of @item. Calls that share a @cursor must ask in order. */
static const struct snapshot_item *seek(const struct snapshot *snapshot,
					const struct snapshot_item *item, size_t *cursor)
{
	for (; *cursor < snapshot->count; ++*cursor) {
		int order = compare_entries(&snapshot->entries[*cursor], item);

		if (order >= 0)
			return order ? NULL : &snapshot->entries[*cursor];
	}
	return NULL;
}

/*
 * Whether two entries with one key are one entry. A penalty prolongs a membership and raises no
 * change, so that shows only once the old expiry is past. A banned source can earn nothing, so a
 * ban that is past its old expiry has ended and been earned again.
 */
static bool continues(const struct snapshot *old, const struct snapshot_item *was,
		      const struct snapshot *new)
{
	return same_scope(old->classes, new->classes, was->key.class_id) &&
	       (was->until_ns > new->taken_ns || new->classes->entries[was->key.class_id].group[0]);
}

static void report(const struct snapshot *old, const struct snapshot *new,
		   dynset_listener *listener, void *context)
{
	struct dynset_entry entry;

	for (size_t i = 0, cursor = 0; i < old->count; i++) {
		const struct snapshot_item *was = &old->entries[i];

		if (seek(new, was, &cursor) && continues(old, was, new))
			continue;
		entry = entry_of(old->classes, &was->key, was->until_ns);
		listener(&entry, was->until_ns > new->taken_ns ? DYNSET_LIFTED : DYNSET_EXPIRED,
			 context);
	}
	for (size_t i = 0, cursor = 0; i < new->count; i++) {
		const struct snapshot_item *is = &new->entries[i], *was = seek(old, is, &cursor);
		bool known = was && continues(old, was, new);

		if (known && was->until_ns == is->until_ns)
			continue;
		entry = entry_of(new->classes, &is->key, is->until_ns);
		listener(&entry, known ? DYNSET_CHANGED : DYNSET_BEGAN, context);
	}
}

struct dynset_changes *dynset_changes_new(void)
{
	return must(calloc(1, sizeof(struct dynset_changes)));
}

void dynset_changes_free(struct dynset_changes *tracker)
{
	snapshot_free(&tracker->last);
	free(tracker);
}

int dynset_changes_scan(struct dynset_changes *tracker, const struct generation *gen,
			dynset_listener *listener, void *context, struct error *err)
{
	struct snapshot old = tracker->last, new;
	int ret = snapshot_take(gen, &new, err);

	if (ret) {
		snapshot_free(&new);
		return ret;
	}
	tracker->last = new;
	if (listener)
		report(&old, &new, listener, context);
	snapshot_free(&old);
	return 0;
}

int dynset_changes_poll(struct dynset_changes *tracker, const struct generation *gen,
			dynset_listener *listener, void *context, struct error *err)
{
	const struct snapshot *last = &tracker->last;
	__u64 now_ns = generation_now_ns(gen), cost_ns;
	int ret;

	if (now_ns < tracker->rested_ns ||
	    (now_ns < last->due_ns && gen->id == last->program_id &&
	     __atomic_load_n(&gen->dynset_index->changes, __ATOMIC_SEQ_CST) == last->changes))
		return 0;
	cost_ns = time_ns(CLOCK_THREAD_CPUTIME_ID);
	ret = dynset_changes_scan(tracker, gen, listener, context, err);
	cost_ns = time_ns(CLOCK_THREAD_CPUTIME_ID) - cost_ns;
	/* Where that clock moves by ticks, a scan may seem free. */
	tracker->rested_ns = generation_now_ns(gen) + REST_RATIO * MAX(cost_ns, 1);
	return ret;
}

size_t dynset_changes_count(const struct dynset_changes *tracker)
{
	return tracker->last.count;
}

struct dynset_entry dynset_changes_at(const struct dynset_changes *tracker, size_t index)
{
	const struct snapshot_item *item = &tracker->last.entries[index];

	return entry_of(tracker->last.classes, &item->key, item->until_ns);
}
