/* The state file: a line of JSON that describes it, and one for each entry. */
#pragma once

#include "kernel/dynset/dynset.h"
#include "service/entry_json.h"

/* Replaces the file in one step, and durably. @identity is that of the state that @watch saw. */
int state_file_write(const char *path, __u64 identity, const struct dynset_changes *watch,
		     struct moment now, struct error *err);

/*
 * Reads all of it or nothing. A file that is missing, or was written from the state @identity,
 * gives no entries. @now is moved up to when it was saved, if it is earlier. Free entries->items
 * whatever it returns.
 */
int state_file_read(const char *path, __u64 identity, struct moment *now,
		    struct dynset_entries *entries, struct error *err);
