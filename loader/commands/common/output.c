/* Results go to stdout, and diagnostics to stderr. */
#include <stdarg.h>
#include <stdio.h>

#include "base/util.h"
#include "commands/common/command.h"

void notice(const char *format, ...)
{
	va_list args;

	fflush(stdout);
	fputs("xdplimit: ", stderr);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
}

int fail(const struct error *err)
{
	notice("%s", err->text);
	return EXIT_FAILURE;
}

int misuse(const struct error *err)
{
	notice("%s", err->text);
	return EXIT_MISUSE;
}

void print_json(json_t *json)
{
	json_dumpf(json, stdout, JSON_REAL_PRECISION(12));
	putchar('\n');
	json_decref(json);
}
