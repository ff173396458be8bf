/* Whole lines to a file, a pipe or a socket, without ever waiting for its reader. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

#include "base/error.h"

struct log_writer;

/* Whether log_writer_open() would succeed. It may create the file. */
int log_writer_check(const char *path, struct error *err);

struct log_writer *log_writer_new(struct event_base *loop);

/* Drops whatever one last flush cannot write. */
void log_writer_free(struct log_writer *log_writer);

/* Appends to @path from now on, or to standard output for "-". On failure nothing changes. */
int log_writer_open(struct log_writer *log_writer, const char *path, struct error *err);

void log_writer_open_stderr(struct log_writer *log_writer);

/* Whether lines are being refused. Once full, it stays so until half of its buffer has drained. */
bool log_writer_is_full(const struct log_writer *log_writer);

/* @line ends in a newline, and is at most PIPE_BUF bytes: the most that a pipe takes whole. */
bool log_writer_put(struct log_writer *log_writer, const char *line, size_t len);

/* Writes what it can. A slow reader is no error, and no error loses what is buffered. */
int log_writer_flush(struct log_writer *log_writer);
