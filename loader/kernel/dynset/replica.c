#include "kernel/dynset/replica.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"

#define REPLICA_BYTES ((REPLICA_SETS + 1) * sizeof(union replica_set))

int replica_open(const struct generation *gen, struct replica *replica, struct error *err)
{
	const char *cluster = gen->policy->cluster.name;
	int ret;

	*replica = (struct replica){ .journal = fcntl(gen->maps[MAP_JOURNAL], F_DUPFD_CLOEXEC, 0) };
	replica->sets = array_map(gen->maps[MAP_REPLICA], REPLICA_BYTES);
	if (!replica->sets || replica->journal < 0) {
		ret = error_system(err, -errno, "cannot open the copy of the cluster's bans");
		replica_close(replica);
		return ret;
	}
	replica->position = &replica->sets[REPLICA_SETS].position;
	if (!strncmp(replica->position->cluster, cluster, NAME_SIZE))
		return 0;
	memset(replica->sets, 0, REPLICA_BYTES);
	memcpy(replica->position->cluster, cluster, NAME_SIZE);
	return 1;
}

void replica_close(struct replica *replica)
{
	array_unmap(replica->sets, REPLICA_BYTES);
	close_fd(&replica->journal);
	replica->sets = NULL;
}

int version_compare(const struct version *a, const struct version *b)
{
	if (a->stamp_us != b->stamp_us)
		return a->stamp_us > b->stamp_us ? 1 : -1;
	return (a->ends_ms > b->ends_ms) - (a->ends_ms < b->ends_ms);
}

/* Each ID has two sets. They alternate, so that taking the first free place fills them evenly. */
static struct replica_record *place(const struct replica *replica, const struct entry_id *id, int n)
{
	return &replica->sets[id->words[n % 2] % REPLICA_SETS].records[n / 2];
}

struct replica_record *replica_find(const struct replica *replica, const struct entry_id *id)
{
	for (int n = 0; n < 2 * REPLICA_WAYS; n++) {
		struct replica_record *record = place(replica, id, n);

		if (record->version.stamp_us && !memcmp(&record->version.id, id, sizeof(*id)))
			return record;
	}
	return NULL;
}

static bool is_cheaper_to_lose(const struct replica_record *a, const struct replica_record *b)
{
	if (a->unsent != b->unsent)
		return b->unsent;
	return a->version.forget_ms < b->version.forget_ms;
}

struct replica_record *replica_claim(const struct replica *replica, const struct entry_id *id,
				     __u64 now_ms)
{
	struct replica_record *victim = replica_find(replica, id);

	if (victim)
		return victim;
	for (int n = 0; n < 2 * REPLICA_WAYS; n++) {
		struct replica_record *record = place(replica, id, n);

		if (!record->version.stamp_us) {
			victim = record;
			break;
		}
		if (record->version.ends_ms <= now_ms && !record->unapplied &&
		    (!victim || is_cheaper_to_lose(record, victim)))
			victim = record;
	}
	if (victim)
		*victim = (struct replica_record){ .version.id = *id };
	return victim;
}

bool record_is_stale(const struct replica *replica, const struct replica_record *record)
{
	return record->unsent && record->version.stamp_us < replica->position->stale_before_us;
}

void replica_mark_all_unsent(const struct replica *replica)
{
	for_each_record(replica, record)
		record->unsent = true;
}

bool replica_is_unsent(const struct replica *replica, const struct version *version)
{
	const struct replica_record *record = replica_find(replica, &version->id);

	return record && record->unsent && !version_compare(version, &record->version);
}

enum news replica_hear(const struct replica *replica, const struct version *version)
{
	struct replica_record *record = replica_find(replica, &version->id);
	int order = record ? version_compare(version, &record->version) : 1;

	if (order > 0 || (order && record_is_stale(replica, record)))
		return NEWS_NEWER;
	record->unsent = order < 0;
	return order ? NEWS_OLDER : NEWS_SAME;
}

void replica_items_add(struct replica_items *list, const struct replica_item *item)
{
	list->items = array_grow(list->items, list->count, sizeof(*item));
	list->items[list->count++] = *item;
}

void replica_items_clear(struct replica_items *list)
{
	free(list->items);
	*list = (struct replica_items){};
}
