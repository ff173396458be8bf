#include "service/attacks/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

#define FILE_SUFFIX ".json"

static struct history_path path_of(const char *store, __u64 id)
{
	struct history_path path;

	snprintf(path.text, sizeof(path.text), "%s/%llu" FILE_SUFFIX, store, id);
	return path;
}

/* 0 for a name that path_of() does not make. */
static __u64 id_of(const char *name)
{
	char *end;
	__u64 id = strtoull(name, &end, 10);

	if (*name < '1' || *name > '9' || strcmp(end, FILE_SUFFIX) != 0 || id > MAX_ATTACK_ID)
		return 0;
	return id;
}

static int by_id(const void *left, const void *right)
{
	const struct stored_attack *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static int newest_first(const void *left, const void *right)
{
	const struct stored_attack *a = left, *b = right;

	if (a->written_s == b->written_s)
		return by_id(b, a);
	return a->written_s > b->written_s ? -1 : 1;
}

int attack_store_list(const char *store, struct stored_attacks *list, struct error *err)
{
	DIR *directory = opendir(store);
	const struct dirent *entry;
	struct stat info;

	*list = (struct stored_attacks){};
	if (!directory)
		return errno == ENOENT ? 0 : error_system(err, -errno, "cannot read %s", store);
	while ((entry = readdir(directory))) {
		__u64 id = id_of(entry->d_name);

		if (!id || fstatat(dirfd(directory), entry->d_name, &info, AT_SYMLINK_NOFOLLOW))
			continue;
		list->items = array_grow(list->items, list->count, sizeof(*list->items));
		list->items[list->count++] = (struct stored_attack){ id, info.st_mtime };
	}
	closedir(directory);
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), by_id);
	return 0;
}

void attack_store_sort_by_age(struct stored_attacks *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), newest_first);
}

int attack_store_read(const char *store, __u64 id, struct attack_record *record, struct error *err)
{
	struct history_path path = path_of(store, id);
	json_t *json;
	int ret = history_read(path.text, &json, err);

	if (!ret && (!attack_from_json(json, record) || record->id != id))
		ret = error_set(err, -EINVAL, "%s is damaged", path.text);
	json_decref(json);
	return ret;
}

int attack_store_write(const char *store, const struct attack_record *record, struct error *err)
{
	return history_write(path_of(store, record->id).text, attack_to_json(record), err);
}

int attack_store_prune(const char *store, time_t now_s, struct error *err)
{
	struct stored_attacks list;
	int ret = attack_store_list(store, &list, err);

	attack_store_sort_by_age(&list);
	for (size_t i = 0; i < list.count; i++) {
		struct history_path path = path_of(store, list.items[i].id);

		if (i < MAX_STORED_ATTACKS && list.items[i].written_s + MAX_ATTACK_AGE_S > now_s)
			continue;
		if (unlink(path.text))
			ret = error_system(err, -errno, "cannot remove %s", path.text);
	}
	free(list.items);
	return ret;
}
