/* Small things that every layer uses. */
#pragma once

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

/* Passes on what an allocator returned. No command can do anything useful without memory. */
static inline void *must(void *memory)
{
	if (!memory)
		abort();
	return memory;
}
