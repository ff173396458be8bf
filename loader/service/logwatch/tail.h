/* Reads the lines that are added to a log, and to the files that it was before a rotation. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Four fields of 8 KiB, nginx's default bound, with each byte escaped as four, fit twice over. */
#define TAIL_MAX_LINE (256 << 10)
#define TAIL_MAX_FILES 4

/* Only ever a whole line, without its newline. @line is NULL for one that was too long. */
typedef void line_reader(void *context, const char *line, size_t length);

struct tail *tail_new(line_reader *read, void *context);
void tail_free(struct tail *tail);

/* Takes over @fd as the newest file, from the first line that starts at @offset or later. */
void tail_add(struct tail *tail, int fd, off_t offset, time_t now_s);

/* Reads one buffer's worth, from the oldest file that has any. False if there was nothing. */
bool tail_step(struct tail *tail, time_t now_s);
