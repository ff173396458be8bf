#include "base/did_you_mean.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

/* Only this much of a word is compared. No key or name is as long. */
#define MAX_COMPARED 40

static const char *word_at(struct words words, size_t index)
{
	return *(const char *const *)((const char *)words.first + index * words.stride);
}

int words_find(struct words words, const char *word)
{
	for (size_t i = 0; i < words.count; i++)
		if (!strcasecmp(word, word_at(words, i)))
			return i;
	return -1;
}

static bool same_letter(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Letters to add, remove, change or swap with a neighbour to turn @a into @b. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, MAX_COMPARED), columns = strnlen(b, MAX_COMPARED);
	size_t cost[MAX_COMPARED + 1][MAX_COMPARED + 1] = {};

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			size_t best = i + j;

			if (i && j) {
				best = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
				best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			}
			if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
			    same_letter(a[i - 2], b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

/* A word is near if a third of it is wrong, or if it is the start of the right one, which wins a
 * tie. */
static const char *nearest(struct words words, const char *word)
{
	size_t len = strnlen(word, MAX_COMPARED), reach = (len + 2) / 3, least = 2 * reach + 2;
	const char *best = NULL;

	for (size_t i = 0; i < words.count; i++) {
		const char *candidate = word_at(words, i);
		size_t distance = 2 * edit_distance(word, candidate) + 1;

		if (len >= 3 && !strncasecmp(word, candidate, len))
			distance = MIN(distance - 1, 2 * reach);
		if (distance < least) {
			least = distance;
			best = candidate;
		}
	}
	return best;
}

struct spelling_hint nearest_hint(struct words words, const char *word)
{
	const char *best = nearest(words, word);
	struct spelling_hint hint = { "there are none" };
	size_t len = 0;

	if (best) {
		snprintf(hint.text, sizeof(hint.text), "did you mean \"%s\"?", best);
		return hint;
	}
	for (size_t i = 0; i < words.count && len < sizeof(hint.text); i++) {
		const char *joint = i + 1 < words.count ? ", " : " or ";

		len += snprintf(hint.text + len, sizeof(hint.text) - len, "%s%s",
				i ? joint : "expected ", word_at(words, i));
	}
	return hint;
}
