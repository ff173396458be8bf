/* Text that is safe in a terminal and valid in JSON, whatever bytes it came from. */
#pragma once

#include <stddef.h>

/* Copies as much of @text as fits, with '?' for each byte that is not printable ASCII. */
static inline void printable_copy(char *copy, size_t size, const char *text)
{
	size_t i;

	for (i = 0; text[i] && i + 1 < size; i++)
		copy[i] = text[i] >= ' ' && text[i] <= '~' ? text[i] : '?';
	copy[i] = '\0';
}
