/* One interface's attacks: a directory with a file for each, so that damage costs only that one. */
#pragma once

#include "service/attacks/record.h"
#include "service/state/history.h"

#define ATTACK_STORE_SUFFIX ".attacks"
#define MAX_STORED_ATTACKS 1000
#define MAX_ATTACK_AGE_S (365 * 24 * 3600L)

struct stored_attack {
	__u64 id;
	time_t written_s;
};

/* In order of ID. Free @items. */
struct stored_attacks {
	struct stored_attack *items;
	size_t count;
};

/* A store that does not exist is empty. */
int attack_store_list(const char *store, struct stored_attacks *list, struct error *err);

/* Returns -ENOENT if there is none, and -EINVAL if it is damaged. */
int attack_store_read(const char *store, __u64 id, struct attack_record *record, struct error *err);
int attack_store_write(const char *store, const struct attack_record *record, struct error *err);

/* Sorts the last written to the front. Attacks that go on are written again and again. */
void attack_store_sort_by_age(struct stored_attacks *list);

/* Removes the oldest, down to the bounds. */
int attack_store_prune(const char *store, time_t now_s, struct error *err);
