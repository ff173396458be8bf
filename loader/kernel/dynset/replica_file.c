/* A replica as a file: a header, the waiting edits with wall-clock times, then the versions. */
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/dynset/internal.h"
#include "kernel/dynset/replica.h"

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
