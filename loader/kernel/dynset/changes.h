/*
 * What became of the entries between two looks. It takes no lock and changes nothing. An entry that
 * begins and ends between two looks is not seen.
 */
#pragma once

#include "kernel/dynset/dynset.h"

enum dynset_change {
	DYNSET_BEGAN,
	DYNSET_CHANGED, /* its expiry */
	DYNSET_EXPIRED,
	DYNSET_LIFTED,
};

/* An entry that has ended comes with the expiry that it last had. */
typedef void dynset_listener(const struct dynset_entry *entry, enum dynset_change change,
			     void *context);

struct dynset_changes;

/* It knows of no entry, so the first look reports them all as begun. */
struct dynset_changes *dynset_changes_new(void);
void dynset_changes_free(struct dynset_changes *watch);

/* Reads the map, and tells @listener, which may be NULL, of every end and then of the rest. */
int dynset_changes_scan(struct dynset_changes *watch, const struct generation *gen,
			dynset_listener *listener, void *context, struct error *err);

/*
 * Looks only if something may have changed, and rests after each look for long enough that looks,
 * with their listener, take at most a tenth of a CPU. Otherwise it makes no system call.
 */
int dynset_changes_poll(struct dynset_changes *watch, const struct generation *gen,
			dynset_listener *listener, void *context, struct error *err);

/* The entries that were live at the last look. Those that differ only in address are adjacent. */
size_t dynset_changes_count(const struct dynset_changes *watch);
struct dynset_entry dynset_changes_at(const struct dynset_changes *watch, size_t index);
