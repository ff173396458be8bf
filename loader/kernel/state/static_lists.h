/* A generation's address lists. They can be replaced while it runs, by whoever holds the lock. */
#pragma once

#include "kernel/generation.h"

/*
 * Each acts in one step, and does nothing for a policy without groups. @lists may be NULL. If
 * given,
 * @preview is called just before, while the functions below already answer for the new lists.
 */
int static_lists_put(const struct generation *gen, const struct lists *lists,
		     void (*preview)(const struct generation *gen), struct error *err);
int static_lists_inherit(const struct generation *gen, const struct generation *from,
			 struct error *err);

/* Whether the program searches just these ranges, at its full speed. */
bool static_lists_are(const struct generation *gen, const struct lists *lists);

/* The digest, and how many entries each group has. All zeros without groups. */
int static_lists_header(const struct generation *gen, struct list_header *header,
			struct error *err);

/* The groups whose lists hold all of a range, and those that hold any of it. */
struct coverage {
	__u32 all;
	__u32 any;
};

int static_lists_coverage(const struct generation *gen, const struct range *range,
			  struct coverage *coverage, struct error *err);

/* For generation_open() and generation_close(). */
struct list_view *list_view_new(void);
void list_view_free(struct list_view *view);
