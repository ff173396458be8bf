/* Whole lines to a file, a pipe or a socket, without ever waiting for its reader. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "base/error.h"

struct outlet;

/* Whether outlet_open() would succeed. It may create the file. */
int outlet_check(const char *path, struct error *err);

struct outlet *outlet_new(struct event_base *loop);

/* Drops whatever one last flush cannot write. */
void outlet_free(struct outlet *outlet);

/* Appends to @path from now on, or to standard output for "-". On failure nothing changes. */
int outlet_open(struct outlet *outlet, const char *path, struct error *err);

/* Whether lines are being refused. Once full, it stays so until half of its buffer has drained. */
bool outlet_is_full(const struct outlet *outlet);

/* @line ends in a newline, and is at most PIPE_BUF bytes: the most that a pipe takes whole. */
bool outlet_put(struct outlet *outlet, const char *line, size_t len);

/* Writes what it can. A slow reader is no error, and no error loses what is buffered. */
int outlet_flush(struct outlet *outlet);
