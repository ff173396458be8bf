#include "service/say.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "service/log_writer.h"

static struct log_writer *writer;

void say_open(struct event_base *loop)
{
	writer = log_writer_new(loop);
	log_writer_open_stderr(writer);
}

void say_close(void)
{
	log_writer_free(writer);
	writer = NULL;
}

void say_verbatim(const char *line)
{
	char whole[PIPE_BUF];

	log_writer_put(writer, whole, snprintf(whole, sizeof(whole), "%.*s\n", PIPE_BUF - 2, line));
	log_writer_flush(writer);
}

void say(const char *format, ...)
{
	char line[PIPE_BUF] = SAY_PREFIX;
	size_t used = sizeof(SAY_PREFIX) - 1;
	va_list args;

	va_start(args, format);
	vsnprintf(line + used, sizeof(line) - used, format, args);
	va_end(args);
	say_verbatim(line);
}
