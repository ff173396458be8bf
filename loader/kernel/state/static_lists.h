/* A generation's address lists. They can be replaced while it runs, by whoever holds the lock. */
#pragma once

#include "kernel/generation.h"

/*
 * These do nothing for a policy without groups. Staging needs no lock, and from then on the
 * functions below answer for @lists, which may be NULL. Installing hands them to the program.
 */
int static_lists_stage(const struct generation *gen, const struct lists *lists, struct error *err);
int static_lists_install(const struct generation *gen, struct error *err);
int static_lists_inherit(const struct generation *gen, const struct generation *from,
			 struct error *err);

/* The reverse of staging. Free @lists whatever it returns. */
int static_lists_read(const struct generation *gen, struct lists *lists, struct error *err);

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

/* Chooses the shape of the index in an image of @lists. Returns the size of the image. */
size_t list_image_plan(const struct lists *lists, struct list_header *header);

/* @image is zeroed memory of that size. */
void list_image_write(const struct lists *lists, const struct list_header *header, void *image);

/* Range @index of a family, in IPv6's form. */
struct range6 list_image_range(const struct list_header *image, bool ipv6, __u32 index);

/* Sets the bits of the image's ranges, and then turns the prefilter on. */
void list_prefilter_write(const struct list_header *image, struct list_prefilter *prefilter);

/* For generation_open() and generation_close(). */
struct list_view *list_view_new(void);
void list_view_free(struct list_view *view);
