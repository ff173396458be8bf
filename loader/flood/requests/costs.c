/*
 * What each request costs the origin. Under a flood most of a logged time is a wait in the queue,
 * and honest requests wait too. So times are divided by how much slower the usual kinds have
 * become.
 */
#include <math.h>
#include <sodium.h>

#include "base/util.h"
#include "flood/requests/internal.h"

/* Even a request that is logged as taking no time takes some. */
#define LEAST_MS 1
/* For a page, where no request has a time. */
#define GUESSED_MS 50

struct request_kind {
	__u64 hash;
	double per_s[2], ms_per_s[2]; /* now, and usually */
};

__u64 text_hash(struct slice text)
{
	static unsigned char key[crypto_shorthash_KEYBYTES];
	static bool has_key;
	__u64 hash;

	if (!has_key)
		crypto_shorthash_keygen(key);
	has_key = true;
	crypto_shorthash((unsigned char *)&hash, (const unsigned char *)text.text, text.length,
			 key);
	return hash;
}

static bool is_static_file(const char *path)
{
	static const char *const endings[] = { ".css",	".js",	".mjs",	 ".map",   ".png", ".jpg",
					       ".jpeg", ".gif", ".webp", ".avif",  ".svg", ".ico",
					       ".woff", ".ttf", ".txt",	 ".woff2", ".mp4" };
	const char *dot = strrchr(path, '.');

	for (size_t i = 0; dot && i < ARRAY_SIZE(endings); i++)
		if (!strcmp(dot, endings[i]))
			return true;
	return false;
}

/* The path, and the names in the query. */
static __u64 kind_of(const struct request_row *row)
{
	struct slice query = row->text.query, parameter, name;
	__u64 hash = text_hash(row->text.path);

	while (slice_next(&query, '&', &parameter))
		if (slice_next(&parameter, '=', &name))
			hash += text_hash(name);
	return hash;
}

static int by_hash(const void *left, const void *right)
{
	const struct request_kind *a = left, *b = right;

	return (a->hash > b->hash) - (a->hash < b->hash);
}

static double kind_slowdown(const struct request_kind *kind)
{
	return kind->ms_per_s[false] / kind->per_s[false] /
	       (kind->ms_per_s[true] / kind->per_s[true]);
}

static int by_slowdown(const void *left, const void *right)
{
	double a = kind_slowdown(left), b = kind_slowdown(right);

	return (a > b) - (a < b);
}

/* Fills @kinds with those that have times both now and usually, and returns how many. */
static size_t list_kinds(const struct request_rows *rows, struct request_kind *kinds)
{
	size_t count = 0, kept = 0;

	for_each_row(it, rows)
	{
		if (it->sample->ms < 0)
			continue;
		kinds[count].hash = kind_of(it);
		kinds[count].per_s[it->is_usual] = it->per_s;
		kinds[count++].ms_per_s[it->is_usual] =
			it->per_s * (LEAST_MS + request_counted_ms(it->sample->ms));
	}
	qsort(kinds, count, sizeof(*kinds), by_hash);
	for (size_t i = 0; i < count;) {
		struct request_kind sum = { kinds[i].hash };

		for (; i < count && kinds[i].hash == sum.hash; i++)
			for (int usual = 0; usual < 2; usual++) {
				sum.per_s[usual] += kinds[i].per_s[usual];
				sum.ms_per_s[usual] += kinds[i].ms_per_s[usual];
			}
		if (sum.per_s[false] > 0 && sum.per_s[true] > 0)
			kinds[kept++] = sum;
	}
	return kept;
}

/* The median over the kinds, by their usual time, so that the flood's own kind does not decide. */
static double median_slowdown(const struct request_rows *rows)
{
	struct request_kind *kinds = must(calloc(rows->count + 1, sizeof(*kinds)));
	size_t count = list_kinds(rows, kinds);
	double rest = 0, slowdown = 1;

	qsort(kinds, count, sizeof(*kinds), by_slowdown);
	for (size_t i = 0; i < count; i++)
		rest += kinds[i].ms_per_s[true] / 2;
	for (size_t i = 0; i < count && rest > 0; i++) {
		slowdown = kind_slowdown(&kinds[i]);
		rest -= kinds[i].ms_per_s[true];
	}
	free(kinds);
	return fmax(slowdown, 1);
}

struct request_costs costs_estimate(struct request_rows *rows)
{
	struct request_costs costs = { .slowdown = median_slowdown(rows) };
	double pages = 0, ms = 0;

	for_each_row(it, rows)
	{
		if (it->sample->ms < 0)
			continue;
		it->ms = LEAST_MS +
			 request_counted_ms(it->sample->ms) / (it->is_usual ? 1 : costs.slowdown);
		costs.is_timed = true;
		if (!is_static_file(it->sample->path)) {
			pages += it->per_s;
			ms += it->per_s * it->ms;
		}
	}
	for_each_row(it, rows)
	{
		if (it->sample->ms >= 0)
			continue;
		if (is_static_file(it->sample->path))
			it->ms = LEAST_MS;
		else
			it->ms = pages > 0 ? ms / pages : GUESSED_MS;
	}
	return costs;
}
