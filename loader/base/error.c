#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Errors quote their input, which must not reach a terminal as a second line or an escape. */
static void compose(struct error *err, const char *tail, const char *format, va_list args)
{
	size_t len;

	vsnprintf(err->text, sizeof(err->text), format, args);
	len = strlen(err->text);
	if (tail)
		snprintf(err->text + len, sizeof(err->text) - len, ": %.*s",
			 (int)(sizeof(err->text) - 3), tail);
	for (char *c = err->text; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
}

int error_set(struct error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(err, NULL, format, args);
	va_end(args);
	return code;
}

int error_system(struct error *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	compose(err, strerror(-code), format, args);
	va_end(args);
	return code;
}

int error_wrap(struct error *err, int code, const char *format, ...)
{
	struct error cause = *err;
	va_list args;

	va_start(args, format);
	compose(err, cause.text, format, args);
	va_end(args);
	return code;
}
