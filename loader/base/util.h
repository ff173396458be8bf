/* Small things that every layer uses. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "maps/layout.h"

static inline __u64 time_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* No command can do anything useful without memory. */
static inline __attribute__((noreturn)) void out_of_memory(void)
{
	fputs("xdplimit: out of memory\n", stderr);
	_exit(EXIT_FAILURE);
}

/* Passes on what an allocator returned. */
static inline void *must(void *memory)
{
	if (!memory)
		out_of_memory();
	return memory;
}

/* Makes room in an array of @count for one more. It doubles at each power of two. */
static inline void *array_grow(void *items, size_t count, size_t size)
{
	if (count & (count - 1))
		return items;
	return must(reallocarray(items, MAX(2 * count, 1), size));
}
