/*
 * What became of the marks between two looks. It takes no lock and changes nothing. A mark that
 * begins and ends between two looks is not seen.
 */
#pragma once

#include "kernel/dynset/dynset.h"

enum mark_change {
	MARK_BEGAN,
	MARK_CHANGED, /* its expiry */
	MARK_EXPIRED,
	MARK_LIFTED,
};

/* A mark that has ended comes with the expiry that it last had. */
typedef void mark_listener(const struct mark *mark, enum mark_change change, void *context);

struct marks_watch;

/* It knows of no mark, so the first look reports them all as begun. */
struct marks_watch *marks_watch_new(void);
void marks_watch_free(struct marks_watch *watch);

/* Reads the map, and tells @listener, which may be NULL, of every end and then of the rest. */
int marks_watch_look(struct marks_watch *watch, const struct generation *gen,
		     mark_listener *listener, void *context, struct error *err);

/*
 * Looks only if something may have changed, and rests after each look for long enough that looks,
 * with their listener, take at most a tenth of a CPU. Otherwise it makes no system call.
 */
int marks_watch_poll(struct marks_watch *watch, const struct generation *gen,
		     mark_listener *listener, void *context, struct error *err);

/* The marks that were live at the last look. Those that differ only in address are adjacent. */
size_t marks_watch_count(const struct marks_watch *watch);
struct mark marks_watch_at(const struct marks_watch *watch, size_t index);
