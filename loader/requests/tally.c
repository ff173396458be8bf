#include "requests/tally.h"

#include <stdint.h>
#include <string.h>
#include <zlib.h>

#include "base/util.h"

static void add_hits(struct hits *sum, const struct hits *more)
{
	sum->score += more->score;
	sum->passed += more->passed;
	sum->refused += more->refused;
	sum->passed_per_s += more->passed_per_s;
	sum->refused_per_s += more->refused_per_s;
}

static struct tally_row *find_row(struct tally *tally, struct slice text)
{
	__u64 checksum = crc32_z(0, (const Bytef *)text.text, text.length), least = UINT64_MAX;
	struct tally_row *lightest = tally->rows;

	for (struct tally_row *row = lightest; row < tally->rows + TALLY_ROWS; row++) {
		if (row->checksum == checksum && row->hits.length == text.length &&
		    !memcmp(row->hits.text, text.text, text.length))
			return row;
		if (row->weight < least) {
			least = row->weight;
			lightest = row;
		}
	}
	add_hits(&tally->others, &lightest->hits);
	lightest->checksum = checksum;
	lightest->hits = (struct hits){ .length = text.length };
	memcpy(lightest->hits.text, text.text, text.length);
	return lightest;
}

void tally_count(struct tally *tally, struct slice text, bool refused)
{
	struct tally_row *row;

	if (!text.length)
		return;
	row = find_row(tally, (struct slice){ text.text, MIN(text.length, HITS_TEXT_BYTES) });
	row->weight++;
	row->hits.score++;
	if (refused) {
		row->hits.refused++;
		row->hits.refused_per_s++;
	} else {
		row->hits.passed++;
		row->hits.passed_per_s++;
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct tally_row *a = left, *b = right;

	if (a->hits.score != b->hits.score)
		return a->hits.score < b->hits.score ? 1 : -1;
	return memcmp(a->hits.text, b->hits.text, sizeof(a->hits.text));
}

int tally_top(struct tally *tally, struct hits *top, int room)
{
	int count = 0;

	qsort(tally->rows, TALLY_ROWS, sizeof(*tally->rows), compare_rows);
	memset(top, 0, room * sizeof(*top));
	for (; count < room && tally->rows[count].hits.score; count++)
		top[count] = tally->rows[count].hits;
	return count;
}

struct hits_text hits_text(const struct hits *hits)
{
	struct hits_text out = {};
	char *end = out.text;

	for (__u32 i = 0; i < MIN(hits->length, HITS_TEXT_BYTES); i++) {
		unsigned char c = hits->text[i];
		bool plain = c > ' ' && c <= '~' && !strchr("%?#\"\\<>", c);

		end += plain ? sprintf(end, "%c", c) : sprintf(end, "%%%02X", c);
	}
	return out;
}
