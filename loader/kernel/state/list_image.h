/* Address lists in the form that the program searches: maps/static_lists.h has the layout. */
#pragma once

#include "policy/lists/lists.h"

/* Chooses the shape of the index. Returns the size of the image. */
size_t list_image_plan(const struct lists *lists, struct list_header *header);

/* @image is zeroed memory of that size. */
void list_image_write(const struct lists *lists, const struct list_header *header, void *image);

/* Range @index of a family, in IPv6's form. */
struct range6 list_image_range(const struct list_header *image, bool ipv6, __u32 index);

/* Sets the bits of the image's IPv4 ranges, and then turns the prefilter on. */
void list_prefilter_write(const struct list_header *image, struct list_prefilter *prefilter);
