#include "kernel/dynset/replica.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/util.h"
#include "kernel/dynset/internal.h"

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

/* A replica as a file: a header, the waiting edits with wall-clock times, then the versions. */
#define MAGIC "xdplimit cluster 1\n"

struct replica_header {
	char magic[23];
	char cluster[NAME_SIZE];
	__u64 saved_ns;
	__u64 synced_ms;
	__u64 edits;
};

struct saved_edit {
	struct entry_id id;
	struct journal_edit edit;
};

static struct journal_edit shifted(struct journal_edit edit, __u64 by_ns)
{
	edit.at_ns += by_ns;
	if (edit.until_ns && edit.until_ns != FOREVER)
		edit.until_ns += by_ns;
	return edit;
}

void replica_save(const struct replica *replica, FILE *file)
{
	struct replica_header header = { MAGIC, .saved_ns = time_ns(CLOCK_REALTIME),
					 .synced_ms = replica->position->synced_ms };
	__u64 offset_ns = header.saved_ns - time_ns(CLOCK_MONOTONIC);
	struct error ignored;
	struct edits edits;

	journal_read(replica->journal, false, &edits, &ignored);
	header.edits = edits.count;
	memcpy(header.cluster, replica->position->cluster, NAME_SIZE);
	fwrite(&header, sizeof(header), 1, file);
	for (__u32 i = 0; i < edits.count; i++)
		fwrite(&(struct saved_edit){ edits.ids[i], shifted(edits.items[i], offset_ns) },
		       sizeof(struct saved_edit), 1, file);
	edits_free(&edits);
	for_each_record(replica, record)
		fwrite(&record->version, sizeof(record->version), 1, file);
}

/* An edit made since the boot is the later one, and stays. */
static void restore_edit(const struct replica *replica, struct saved_edit *saved, __u64 wall_ns)
{
	if (saved->edit.until_ns <= wall_ns)
		saved->edit.until_ns = 0;
	saved->edit = shifted(saved->edit, time_ns(CLOCK_MONOTONIC) - wall_ns);
	bpf_map_update_elem(replica->journal, &saved->id, &saved->edit, BPF_NOEXIST);
}

int replica_restore(const struct replica *replica, FILE *file, struct error *err)
{
	struct replica_header header;
	struct saved_edit saved;
	struct version version;
	__u64 wall_ns;

	if (!fread(&header, sizeof(header), 1, file) ||
	    strncmp(header.magic, MAGIC, sizeof(header.magic)) != 0)
		return error_set(err, -EINVAL, "it is damaged, or from a newer xdplimit");
	if (strncmp(header.cluster, replica->position->cluster, NAME_SIZE) != 0)
		return 0;
	/* As for the state file: the clock may not be set yet. */
	wall_ns = MAX(time_ns(CLOCK_REALTIME), header.saved_ns);
	replica->position->synced_ms = header.synced_ms;
	for (__u64 i = 0; i < header.edits && fread(&saved, sizeof(saved), 1, file); i++)
		restore_edit(replica, &saved, wall_ns);
	while (fread(&version, sizeof(version), 1, file)) {
		struct replica_record *record = replica_claim(replica, &version.id, 0);

		if (record)
			record->version = version;
	}
	return 0;
}
