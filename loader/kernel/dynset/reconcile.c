/*
 * One pass that makes the replica and the dynset agree. Each record changes before its entry does,
 * and keeps the expiry that it last saw there, so a pass that is killed is finished by the next.
 */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/dynset/internal.h"
#include "kernel/state/static_lists.h"

#define MAX_OUTBOX 32768
#define MAX_LEFT_MS (DAY_MS * 366 * 10)
/* Of an entry that is older than the replica. Every edit wins over it. */
#define UNKNOWN_STAMP 1
/* A penalty prolongs a membership without counting a change. */
#define PROLONGED_POLL_NS NS_PER_S

struct pass {
	struct replica *replica;
	const struct generation *gen;
	struct reconciliation *job;
	__u64 now_ns, now_ms;
	__u32 number;
	struct dynset_entries additions;
};

static __u64 redis_us(const struct pass *pass, __u64 kernel_ns)
{
	return (kernel_ns + pass->job->offset_ns) / 1000;
}

/* A penalty that has run out overrules nothing, so only edits are remembered after their end. */
static struct version version_of(const struct pass *pass, const struct entry_id *id, __u64 stamp_us,
				 const struct journal_edit *edit)
{
	__u64 until_ns = edit->until_ns, ends_ms = 0;

	if (until_ns)
		ends_ms = until_ns == FOREVER ? FOREVER_MS : redis_us(pass, until_ns) / 1000;
	return (struct version){ *id, stamp_us, ends_ms,
				 edit->earned && ends_ms
					 ? ends_ms
					 : MAX(ends_ms, pass->now_ms) + REMEMBER_MS };
}

static bool is_live(const struct pass *pass, const struct replica_record *record)
{
	return record->version.ends_ms > pass->now_ms;
}

static void stamp_edits(const struct pass *pass, const struct edits *edits)
{
	for (__u32 i = 0; i < edits->count; i++) {
		const struct journal_edit *edit = &edits->items[i];
		struct replica_record *record =
			replica_claim(pass->replica, &edits->ids[i], pass->now_ms);

		if (!record)
			continue;
		/* Whatever the clock says, an edit comes after the version that it replaced. */
		record->version = version_of(
			pass, &edits->ids[i],
			MAX(redis_us(pass, edit->at_ns), record->version.stamp_us + 1), edit);
		record->held_ns = edit->until_ns ?: record->held_ns;
		record->unapplied = !edit->until_ns;
		record->unsent = true;
	}
}

/* First without clearing, so that a kill loses nothing; then again, for what came in between. */
static int read_journal(const struct pass *pass, struct error *err)
{
	bool any = true;
	int ret = 0;

	for (int clear = 0; !ret && any && clear < 2; clear++) {
		struct edits edits;

		ret = journal_read(pass->replica->journal, clear, &edits, err);
		stamp_edits(pass, &edits);
		any = edits.count;
		edits_free(&edits);
	}
	return ret;
}

static void merge_inbox(const struct pass *pass)
{
	const struct replica_items *inbox = pass->job->inbox;

	for (size_t i = 0; i < inbox->count; i++) {
		const struct replica_item *it = &inbox->items[i];
		struct replica_record *record =
			replica_claim(pass->replica, &it->version.id, pass->now_ms);

		if (!record || (version_compare(&it->version, &record->version) <= 0 &&
				(it->imported || !record_is_stale(pass->replica, record))))
			continue;
		record->version = it->version;
		record->unsent = it->imported;
		record->unapplied = true;
	}
}

static void send_later(const struct pass *pass, const struct replica_record *record,
		       const struct dynset_entry *entry)
{
	struct replica_items *outbox = pass->job->outbox;
	struct replica_item item = { record->version };

	if (!outbox || !record->unsent)
		return;
	if (entry)
		item.entry = *entry;
	if (outbox->count < MAX_OUTBOX)
		replica_items_add(outbox, &item);
	else
		pass->job->more_unsent = true;
}

static struct dynset_entry entry_under(const struct pass *pass, const struct replica_record *record,
				       struct dynset_entry entry)
{
	__u64 ends_ms = record->version.ends_ms;

	entry.until_ns =
		ends_ms >= FOREVER_MS
			? FOREVER
			: pass->now_ns + MIN(ends_ms - pass->now_ms, MAX_LEFT_MS) * NS_PER_MS;
	return entry;
}

static void add_later(struct pass *pass, struct replica_record *record,
		      const struct dynset_entry *entry)
{
	struct dynset_entries *list = &pass->additions;

	list->items = array_grow(list->items, list->count, sizeof(*entry));
	list->items[list->count++] = *entry;
	record->held_ns = entry->until_ns;
	record->unapplied = false;
}

/* The limit whose penalty the program imposed, or NULL if the entry is not its work. */
static const struct limit *imposer(const struct policy *policy, const struct dynset_entry *entry)
{
	for (int i = 0; entry->limit[0] && i < policy->limit_count; i++)
		if (policy->limits[i].penalty.after &&
		    !strcmp(policy->limits[i].name, entry->limit))
			return &policy->limits[i];
	return NULL;
}

/* The entry has changed, and no edit says so. A penalty's end tells when it was earned. */
static void stamp_entry(const struct pass *pass, struct replica_record *record,
			const struct dynset_entry *entry)
{
	const struct limit *limit = imposer(pass->gen->policy, entry);
	__u64 stamp_us = UNKNOWN_STAMP;
	struct version version;
	int order;

	if (limit)
		stamp_us = MIN(redis_us(pass, entry->until_ns - limit->penalty.for_ms * NS_PER_MS),
			       redis_us(pass, pass->now_ns));
	version = version_of(
		pass, &record->version.id, stamp_us,
		&(struct journal_edit){ .until_ns = entry->until_ns, .earned = entry->limit[0] });
	order = version_compare(&version, &record->version);
	record->unapplied = order < 0;
	if (order > 0) {
		record->version = version;
		record->unsent = true;
	}
	record->held_ns = entry->until_ns;
}

/* Called for each entry of the dynset. Returns whether to lift it. */
static bool compare_entry(const struct dynset_entry *entry, const void *context)
{
	struct pass *pass = (struct pass *)context;
	bool own = entry_is_permanent_member(entry);
	struct replica_record *record;
	struct dynset_entry due;
	struct entry_id id;

	if (!entry_may_spread(pass->gen->policy, entry))
		return false;
	id = entry_id(entry);
	record = own ? replica_find(pass->replica, &id)
		     : replica_claim(pass->replica, &id, pass->now_ms);
	if (!record)
		return false;
	if (entry->group[0] && imposer(pass->gen->policy, entry))
		pass->replica->due_ns = pass->now_ns + PROLONGED_POLL_NS;
	record->seen_in = pass->number;
	if (!own && entry->until_ns != record->held_ns)
		stamp_entry(pass, record, entry);
	if (pass->job->drops_stale && record_is_stale(pass->replica, record))
		return !own;
	if (!is_live(pass, record))
		return !own && record->unapplied;
	due = entry_under(pass, record, *entry);
	if (!own && record->unapplied && !entry_is_permanent_member(&due))
		add_later(pass, record, &due);
	send_later(pass, record, entry);
	return false;
}

/* An allowed address would pass whatever its entries; this keeps them off the list too. */
static bool suits(const struct generation *gen, const struct dynset_entry *entry)
{
	struct range range = prefix_range(&entry->prefix);
	struct coverage listed;
	struct error ignored;

	if (!entry_may_spread(gen->policy, entry) || entry_is_permanent_member(entry))
		return false;
	if (entry->group[0])
		return policy_find_group(gen->policy, entry->group, &ignored) >= 0;
	return !gen->policy->allow || (!static_lists_coverage(gen, &range, &listed, &ignored) &&
				       !(listed.all & gen->policy->allow));
}

static void take_new_entries(struct pass *pass)
{
	const struct replica_items *inbox = pass->job->inbox;

	for (size_t i = 0; i < inbox->count; i++) {
		const struct replica_item *it = &inbox->items[i];
		struct replica_record *record = replica_find(pass->replica, &it->version.id);
		struct dynset_entry entry;

		if (!record || !is_live(pass, record) || record->seen_in == pass->number ||
		    version_compare(&it->version, &record->version))
			continue;
		entry = entry_under(pass, record, it->entry);
		if (!it->entry.until_ns || !suits(pass->gen, &entry)) {
			pass->replica->position->refused = true;
			record->version.stamp_us = 0;
			continue;
		}
		record->seen_in = pass->number;
		add_later(pass, record, &entry);
		send_later(pass, record, &entry);
	}
}

/* The operator's entries go in all or none, so where all do not fit, halves are tried. */
static int add_what_fits(const struct pass *pass, struct error *err)
{
	struct dynset_entries rest = pass->additions;
	size_t step = rest.count;

	while (rest.count && step) {
		struct dynset_entries some = { rest.items, MIN(step, rest.count) };
		int skipped = dynset_add(pass->gen, &some, err);

		if (skipped == -ENOSPC) {
			pass->job->no_room = *err;
			step = some.count / 2;
			continue;
		}
		if (skipped < 0)
			return skipped;
		if (skipped)
			error_write(&pass->job->no_room, NULL, "no room for more penalties");
		rest = (struct dynset_entries){ rest.items + some.count, rest.count - some.count };
	}
	return 0;
}

/* Sees to the records that have no entry. */
static void sweep_records(const struct pass *pass)
{
	for_each_record(pass->replica, record) {
		struct version *version = &record->version;
		bool absent = is_live(pass, record) && record->seen_in != pass->number;
		bool ran_out =
			record->held_ns && !record->unapplied && record->held_ns <= pass->now_ns;

		if (version->forget_ms <= pass->now_ms) {
			version->stamp_us = 0;
		} else if ((absent && !ran_out) ||
			   (pass->job->drops_stale && record_is_stale(pass->replica, record))) {
			/* That lifts nothing elsewhere: whatever Redis has is fetched again. */
			pass->job->missing++;
			version->stamp_us = 0;
		} else if (absent || !is_live(pass, record)) {
			/* It ran out here a moment before it does on Redis's clock. */
			if (absent && record->unsent)
				version->ends_ms = 0;
			record->unapplied = false;
			send_later(pass, record, NULL);
		}
	}
}

int replica_reconcile(struct replica *replica, const struct generation *gen,
		      struct reconciliation *job, struct error *err)
{
	struct pass pass = { replica, gen, job, generation_now_ns(gen),
			     .number = ++replica->position->passes };
	struct batch ended;
	int ret;

	pass.now_ms = redis_us(&pass, pass.now_ns) / 1000;
	replica->changes = __atomic_load_n(&gen->dynset_index->changes, __ATOMIC_SEQ_CST);
	replica->due_ns = FOREVER;
	if (job->outbox)
		replica_items_clear(job->outbox);
	ret = read_journal(&pass, err);
	if (!ret) {
		merge_inbox(&pass);
		ret = batch_choose(gen, compare_entry, &pass, &ended, err)
			      ?: batch_lift(gen, &ended, err);
		batch_free(&ended);
	}
	if (ret > 0 && !pass.additions.count)
		ret = dynset_tidy(gen, err);
	if (ret >= 0) {
		take_new_entries(&pass);
		ret = add_what_fits(&pass, err);
	}
	/* Entries that ran out while the dynset was being read are not missing. */
	pass.now_ns = generation_now_ns(gen);
	if (!ret)
		sweep_records(&pass);
	else
		replica->due_ns = 0;
	free(pass.additions.items);
	return ret;
}

bool replica_is_due(const struct replica *replica, const struct generation *gen)
{
	return replica->due_ns <= generation_now_ns(gen) ||
	       replica->changes != __atomic_load_n(&gen->dynset_index->changes, __ATOMIC_SEQ_CST);
}

bool replica_take_change(struct replica *replica, const struct generation *gen)
{
	__u64 old = replica->changes;

	replica->changes = __atomic_load_n(&gen->dynset_index->changes, __ATOMIC_SEQ_CST);
	return replica->changes != old;
}
