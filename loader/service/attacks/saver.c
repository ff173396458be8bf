#include "service/attacks/saver.h"

#include <errno.h>

#include "base/util.h"
#include "service/say.h"

#define PRUNE_NS (3600 * NS_PER_S)

void saver_load(struct attack_saver *saver)
{
	struct attack_record *record = must(malloc(sizeof(*record)));
	const char *store = saver->store.text;
	struct stored_attacks list;
	struct error err;

	if (attack_store_list(store, &list, &err))
		say("attacks: %s", err.text);
	if (list.count)
		saver->tracker->last_id = list.items[list.count - 1].id;
	attack_store_sort_by_age(&list);
	for (size_t i = MIN(list.count, MAX_TRACKED); i--;) {
		if (attack_store_read(store, list.items[i].id, record, &err))
			say("attacks: %s; going on without it", err.text);
		else if (!record->has_ended)
			tracker_resume(saver->tracker, record, time_ns(CLOCK_MONOTONIC),
				       time_ns(CLOCK_REALTIME));
	}
	free(list.items);
	free(record);
}

static bool is_unsaved(const struct tracked_attack *attack)
{
	return (attack->state == TRACKED_OPEN || attack->state == TRACKED_ENDED) &&
	       attack->saved != attack->changes;
}

/* One file that fails does not cost the others. */
static int write_all(const struct attack_saver *saver, struct error *err)
{
	struct error ignored; /* what cannot be removed now is tried again */
	int ret = 0;

	for_each_tracked(it, saver->tracker) if (is_unsaved(it) &&
						 attack_store_write(saver->store.text, &it->record,
								    err)) ret = -EIO;
	attack_store_prune(saver->store.text, time(NULL), &ignored);
	return ret;
}

static int save(void *context)
{
	const struct attack_saver *saver = context;
	struct error err;
	int ret = write_all(saver, &err);

	if (ret)
		error_write(&err, NULL, "attacks: %s; trying again", err.text);
	return job_status_if_new(ret, &err, &saver->failure);
}

static void on_saved(void *context, int status, const char *output)
{
	struct attack_saver *saver = context;

	if (!status && saver->failure.text[0])
		say("attacks: %s is up to date again", saver->store.text);
	job_note_failure(&saver->failure, status, output);
	if (status)
		return;
	for_each_tracked(it, saver->tracker)
	{
		it->saved = it->saving;
		if (it->state == TRACKED_ENDED && !is_unsaved(it))
			it->state = TRACKED_FREE;
	}
}

void saver_tick(struct attack_saver *saver, bool is_urgent)
{
	__u64 now_ns = time_ns(CLOCK_MONOTONIC);
	bool has_work = saver->tracker->last_id && now_ns >= saver->prune_ns;

	if (is_urgent)
		saver->due_ns = 0;
	for_each_tracked(it, saver->tracker) has_work |= is_unsaved(it);
	if (!has_work || saver->job || now_ns < saver->due_ns)
		return;
	for_each_tracked(it, saver->tracker) it->saving = is_unsaved(it) ? it->changes : it->saved;
	saver->due_ns = now_ns + RECORD_SAVE_NS;
	saver->prune_ns = now_ns + PRUNE_NS;
	job_start(&saver->job, saver->loop, save, on_saved, saver);
}

void saver_finish(struct attack_saver *saver)
{
	struct error err;

	job_cancel(&saver->job);
	if (write_all(saver, &err))
		say("attacks: %s", err.text);
}
