/* What to offer someone who wrote a word that is not known. */
#pragma once

#include <stddef.h>

/* Words that lie @stride bytes apart, so that a column of any table can serve. */
struct words {
	const char *const *first;
	size_t count;
	size_t stride;
};

#define WORDS(array) ((struct words){ (array), sizeof(array) / sizeof(char *), sizeof(char *) })
#define WORDS_OF(table, count) ((struct words){ &(table)->name, (count), sizeof(*(table)) })

struct spelling_hint {
	char text[768];
};

/* The index of @word in any letter case, or -1. */
int words_find(struct words words, const char *word);

/* 'did you mean "rate"?' if one of the words is near, and otherwise a list of them all. */
struct spelling_hint nearest_hint(struct words words, const char *word);
