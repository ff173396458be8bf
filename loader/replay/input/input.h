/* A file or a pipe, whose kind is told from its first bytes. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "maps/layout.h"

enum input_kind {
	INPUT_EMPTY,
	INPUT_CAPTURE,
	INPUT_TEXT
};

struct input {
	char *name; /* for messages */
	enum input_kind kind;
	FILE *file; /* from the first byte on; whoever closes it sets it to NULL */
	__u64 size; /* 0 if unknown */
	__u64 offset;

	int fd;
	char head[4];
	size_t head_length;
};

/* "-" is stdin. Refuses what has to be unpacked first. Free *@opened whatever it returns. */
int input_open(const char *path, struct input **opened, struct error *err);
void input_free(struct input *input);
