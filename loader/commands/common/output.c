/* Results go to stdout, and diagnostics to stderr. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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

int misusef(const char *format, ...)
{
	struct error err;
	va_list args;

	va_start(args, format);
	vsnprintf(err.text, sizeof(err.text), format, args);
	va_end(args);
	error_write(&err, NULL, "%s", err.text); /* which makes it harmless */
	return misuse(&err);
}

json_t *json_of_text(const char *text)
{
	json_t *json = json_string(text);
	char *ascii;

	if (json)
		return json;
	ascii = must(strdup(text));
	for (char *c = ascii; *c; c++)
		*c = isascii(*c) ? *c : '?';
	json = json_string(ascii);
	free(ascii);
	return json;
}

void print_json(json_t *json)
{
	json_dumpf(json, stdout, JSON_REAL_PRECISION(12));
	putchar('\n');
	json_decref(json);
}
