#include "service/metrics/exposition.h"

#include <string.h>

#define PREFIX "xdplimit_"

void expose_family(struct exposition *out, const char *name, const char *help)
{
	const char *suffix = strrchr(name, '_') ?: "";

	out->family = name;
	fprintf(out->file, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name,
		strcmp(suffix, "_total") ? "gauge" : "counter");
}

/* An interface's name may be any bytes, and one that is not UTF-8 would fail the whole scrape. */
static void write_label(FILE *file, char before, const char *name, const char *value)
{
	fprintf(file, "%c%s=\"", before, name);
	for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
		if (*at < ' ' || *at > '~')
			fprintf(file, "%%%02X", *at);
		else if (*at == '"' || *at == '\\')
			fprintf(file, "\\%c", *at);
		else
			fputc(*at, file);
	}
	fputc('"', file);
}

static void write_series(struct exposition *out, const char *const *labels)
{
	fprintf(out->file, PREFIX "%s", out->family);
	write_label(out->file, '{', "interface", out->interface);
	for (; labels && labels[0]; labels += 2)
		if (labels[1][0])
			write_label(out->file, ',', labels[0], labels[1]);
	fputc('}', out->file);
}

void expose_count(struct exposition *out, const char *const *labels, __u64 value)
{
	write_series(out, labels);
	fprintf(out->file, " %llu\n", value);
}

void expose_real(struct exposition *out, const char *const *labels, double value)
{
	write_series(out, labels);
	fprintf(out->file, " %.15g\n", value);
}
