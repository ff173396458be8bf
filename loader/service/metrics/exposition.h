/* Writing Prometheus's text format: a family, then its samples, then the next family. */
#pragma once

#include <linux/types.h>
#include <stdio.h>

struct exposition {
	FILE *file;
	const char *interface; /* a label of every sample */
	const char *family;
};

/* Names and values in turn. A label whose value is empty is left out, as Prometheus would. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* @name gets the prefix "xdplimit_". It is a gauge, or a counter if it ends in "_total". */
void expose_family(struct exposition *out, const char *name, const char *help);

/* @labels may be NULL. No label may hold a client's address: there is no end to those. */
void expose_count(struct exposition *out, const char *const *labels, __u64 value);
void expose_real(struct exposition *out, const char *const *labels, double value);
