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

struct kind_sums {
	__u64 hash;
	double per_s[2], ms_per_s[2]; /* now, and usually */
	double value, weight;	      /* for a median */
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
	const struct kind_sums *a = left, *b = right;

	return (a->hash > b->hash) - (a->hash < b->hash);
}

/* Makes one kind of each run of equal hashes. Returns how many of them are usual ones. */
static size_t join_kinds(struct kind_sums *kinds, size_t count)
{
	size_t kept = 0;

	qsort(kinds, count, sizeof(*kinds), by_hash);
	for (size_t i = 0; i < count;) {
		struct kind_sums sum = { kinds[i].hash };

		for (; i < count && kinds[i].hash == sum.hash; i++)
			for (int usual = 0; usual < 2; usual++) {
				sum.per_s[usual] += kinds[i].per_s[usual];
				sum.ms_per_s[usual] += kinds[i].ms_per_s[usual];
			}
		if (sum.per_s[true] > 0)
			kinds[kept++] = sum;
	}
	return kept;
}

/* The usual kinds, over the rows that are not taken. Free them. */
static struct kind_sums *list_kinds(const struct request_rows *rows, bool only_timed, size_t *count)
{
	struct kind_sums *kinds = must(calloc(rows->count + 1, sizeof(*kinds))), *next = kinds;

	for_each_row(it, rows) {
		if (it->is_taken || (only_timed && it->sample->ms < 0))
			continue;
		next->hash = kind_of(it);
		next->per_s[it->is_usual] = it->per_s;
		next->ms_per_s[it->is_usual] =
			it->per_s * (LEAST_MS + counted_ms(it->sample->ms, it->text.path));
		next++;
	}
	*count = join_kinds(kinds, next - kinds);
	return kinds;
}

static int by_value(const void *left, const void *right)
{
	const struct kind_sums *a = left, *b = right;

	return (a->value > b->value) - (a->value < b->value);
}

/* A median, so that one flooded kind does not decide. It is at least 1, and frees @kinds. */
static double median_ratio(struct kind_sums *kinds, size_t count)
{
	double rest = 0, median = 1;

	qsort(kinds, count, sizeof(*kinds), by_value);
	for (size_t i = 0; i < count; i++)
		rest += kinds[i].weight / 2;
	for (size_t i = 0; i < count && rest > 0; i++) {
		median = kinds[i].value;
		rest -= kinds[i].weight;
	}
	free(kinds);
	return fmax(median, 1);
}

static double median_slowdown(const struct request_rows *rows)
{
	size_t count;
	struct kind_sums *kinds = list_kinds(rows, true, &count);

	for (struct kind_sums *it = kinds; it < kinds + count; it++) {
		if (it->per_s[false] <= 0)
			continue;
		it->value = it->ms_per_s[false] / it->per_s[false] /
			    (it->ms_per_s[true] / it->per_s[true]);
		it->weight = it->ms_per_s[true];
	}
	return median_ratio(kinds, count);
}

double kinds_growth(const struct request_rows *rows)
{
	size_t count;
	struct kind_sums *kinds = list_kinds(rows, false, &count);

	for (struct kind_sums *it = kinds; it < kinds + count; it++) {
		it->value = it->per_s[false] / it->per_s[true];
		it->weight = it->per_s[true];
	}
	return median_ratio(kinds, count);
}

struct request_costs costs_estimate(struct request_rows *rows)
{
	struct request_costs costs = { .slowdown = median_slowdown(rows) };
	double pages = 0, ms = 0;

	for_each_row(it, rows) {
		it->ms = counted_ms(it->sample->ms, it->text.path);
		if (it->sample->ms >= 0 && !it->is_usual)
			it->ms /= costs.slowdown;
		it->ms += LEAST_MS;
		costs.is_timed |= it->sample->ms >= 0;
		if (it->sample->ms >= 0 && !is_static_file(it->text.path)) {
			pages += it->per_s;
			ms += it->per_s * it->ms;
		}
	}
	/* A page that failed would have cost what this site's pages do. */
	for_each_row(it, rows)
		if (pages > 0 && it->sample->ms < 0 && !is_static_file(it->text.path))
			it->ms = ms / pages;
	return costs;
}
