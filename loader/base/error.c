#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *error_words(int code)
{
	return strerror(-code);
}

void error_write(struct error *err, const char *tail, const char *format, ...)
{
	struct error new; /* any argument may be the old text */
	va_list args;
	size_t len;

	va_start(args, format);
	vsnprintf(new.text, sizeof(new.text), format, args);
	va_end(args);
	len = strlen(new.text);
	if (tail)
		snprintf(new.text + len, sizeof(new.text) - len, ": %s", tail);
	/* Errors quote their input, which must not reach a terminal as a new line or an escape. */
	for (char *c = new.text; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
	*err = new;
}
