/* The service's own messages, on a standard error whose reader may be stuck. */
#pragma once

#define SAY_PREFIX "xdplimit: "

#include <event2/event.h>

void say_open(struct event_base *loop);
void say_close(void);

void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* A line that already has its prefix, without its newline. */
void say_verbatim(const char *line);
