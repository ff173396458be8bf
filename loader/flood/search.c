#include "flood/search.h"

#include <math.h>

#include "base/util.h"
#include "flood/fit.h"

/* These are parts of the suspects that the other clauses let in. */
#define TOLERANCE 0.005 /* may be lost for the sake of a narrower clause */
#define BLIND_TOLERANCE 0.1
#define LISTED_PART 0.03 /* earns a value its place in a list */
#define ROUNDING 1e-9
#define PREFIX_COST 0.015
#define WIDTH_COST 0.2 /* of a range as wide as the field's usual values */

#define LISTED_SAMPLES 3
#define SHORTEST_PREFIX 8
/* A bit that gains less than this part of what the best did is likely to be one honest client. */
#define CRUMB_PART 0.06

void clause_set(struct search *search, int field, struct clause clause)
{
	search->signature.clauses[field] = clause;
	for (struct point *it = search->points; it < search->points + search->count; it++)
		it->misses = (it->misses & ~BIT(field)) | !clause_holds(&clause, it->fields[field])
								  << field;
}

struct clause clause_of(__u64 mask, __u64 first, __u64 last)
{
	return (struct clause){ 1, mask, { { first, last } } };
}

static int by_value(const void *left, const void *right)
{
	const struct value_bin *a = left, *b = right;

	return (a->value > b->value) - (a->value < b->value);
}

struct fit fit_new(struct search *search, double caution)
{
	return (struct fit){ search, caution,
			     .bins = must(calloc(search->count + 1, sizeof(struct value_bin))) };
}

static void fit_choose(struct fit *fit, __u32 fields)
{
	fit->fields = fields;
	fit->score = fit->suspect = 0;
	for_each_member(it, fit) {
		fit->score += score_of(fit, it);
		fit->suspect += it->suspect;
	}
	fit->slack = fit->suspect * (fit->search->blind ? BLIND_TOLERANCE : TOLERANCE);
}

void fit_begin(struct fit *fit, __u32 fields)
{
	int field = __builtin_ctz(fields);
	size_t count = 0;

	fit_choose(fit, fields);
	for_each_member(it, fit)
		if (it->fields[field] != ABSENT)
			fit->bins[count++] =
				(struct value_bin){ it->fields[field], score_of(fit, it),
						    it->suspect > 0 };
	qsort(fit->bins, count, sizeof(*fit->bins), by_value);
	fit->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (!fit->count || fit->bins[fit->count - 1].value != fit->bins[i].value) {
			fit->bins[fit->count++] = fit->bins[i];
			continue;
		}
		fit->bins[fit->count - 1].score += fit->bins[i].score;
		fit->bins[fit->count - 1].suspects += fit->bins[i].suspects;
	}
}

struct value_bin best_bin(const struct fit *fit)
{
	struct value_bin best = {};

	for (size_t i = 0; i < fit->count; i++)
		if (fit->bins[i].score > best.score)
			best = fit->bins[i];
	return best;
}

/* This and the next return the score of *clause. */
static double best_list(const struct fit *fit, struct clause *clause)
{
	double score = 0, least = fmax(LISTED_PART * fit->suspect, fit->slack);

	*clause = (struct clause){ .mask = ~0ULL };
	for (const struct value_bin *it = fit->bins; it < fit->bins + fit->count; it++) {
		if (it->score < least || it->suspects < LISTED_SAMPLES ||
		    clause->count == MAX_ALTERNATIVES)
			continue;
		clause->spans[clause->count++] = (struct span){ it->value, it->value };
		score += it->score;
	}
	return clause->count ? score : -INFINITY;
}

/* Kadane's algorithm, with a toll on width, so that a few outliers do not stretch the range. */
static double best_range(const struct fit *fit, __u64 width, struct clause *clause)
{
	double toll = WIDTH_COST * fit->suspect / (double)width;
	double best = 0, best_score = -INFINITY, net = 0, score = 0;
	const struct value_bin *first = fit->bins;

	for (const struct value_bin *it = first; it < fit->bins + fit->count; it++) {
		net -= it > first ? toll * (double)(it->value - it[-1].value) : 0;
		if (net <= 0) {
			first = it;
			net = score = 0;
		}
		net += it->score;
		score += it->score;
		if (net > best) {
			best = net;
			best_score = score;
			*clause = clause_of(~0ULL, first->value, it->value);
		}
	}
	return best_score;
}

void fit_numbers(struct fit *fit, int field, __u64 width)
{
	struct clause list, range = {};
	double listed, ranged;
	bool narrow;

	fit_begin(fit, BIT(field));
	listed = best_list(fit, &list);
	ranged = width ? best_range(fit, width, &range) : -INFINITY;
	narrow = range.spans->last - range.spans->first < width / 2;
	if (listed < fmax(fit->score, ranged) - fit->slack)
		list = ranged > fit->score + (narrow ? -fit->slack : fit->slack)
			       ? range
			       : (struct clause){};
	clause_set(fit->search, field, list);
}

/*
 * Adds the best prefixes over @count bins to @clause, and returns their score less their costs. If
 * they do not all fit, clause->count says how many there are.
 */
/* NOLINTNEXTLINE(misc-no-recursion): at most 64 deep */
static double best_prefixes(const struct fit *fit, const struct value_bin *bins, size_t count,
			    double cost, struct clause *clause)
{
	__u64 differ = bins[0].value ^ bins[count - 1].value, had = clause->count;
	int bits = differ ? 64 - __builtin_clzll(differ) : 0;
	int length = (bins[0].value >> 32 == IPV4_FIELD >> 32 ? 32 : 64) - bits;
	double whole = -cost - fit->slack * bits / 4, parts = 0, gains = 0;
	size_t split = 0;

	for (size_t i = 0; i < count; i++) {
		whole += bins[i].score;
		gains += fmax(bins[i].score, 0);
		split += differ && !(bins[i].value >> (bits - 1) & 1);
	}
	if (differ && gains > cost)
		parts = best_prefixes(fit, bins, split, cost, clause) +
			best_prefixes(fit, bins + split, count - split, cost, clause);
	if (whole <= parts || length < SHORTEST_PREFIX ||
	    (bins[0].value < IPV4_FIELD && bins[count - 1].value >= IPV4_FIELD))
		return parts;
	clause->count = had + 1;
	if (had < MAX_ALTERNATIVES)
		clause->spans[had] = (struct span){ bins[0].value >> bits << bits,
						    bins[0].value | ((1ULL << bits) - 1) };
	return whole;
}

void fit_addresses(struct fit *fit, int field)
{
	struct clause clause = { .count = MAX_ALTERNATIVES + 1, .mask = ~0ULL };
	double score = 0;

	fit_begin(fit, BIT(field));
	for (int dearer = 1; clause.count > MAX_ALTERNATIVES; dearer *= 2) {
		clause.count = 0;
		if (fit->count)
			best_prefixes(fit, fit->bins, fit->count,
				      dearer * PREFIX_COST * fit->suspect, &clause);
	}
	for (size_t i = 0; i < fit->count; i++)
		score += clause_holds(&clause, fit->bins[i].value) ? fit->bins[i].score : 0;
	clause_set(fit->search, field,
		   score < fit->score - fit->slack ? (struct clause){} : clause);
}

/* For each bit of the field, the sums over the members that have it. */
struct bit_sums {
	double scores[64], usual[64];
	int suspects[64];
};

/* Of the members that have all of @needed, and none of @barred. */
static void sum_bits(const struct fit *fit, int field, __u64 needed, __u64 barred,
		     struct bit_sums *sums)
{
	*sums = (struct bit_sums){};
	for_each_member(it, fit) {
		double score = score_of(fit, it);

		if (needed & ~it->fields[field] || barred & it->fields[field])
			continue;
		for (__u64 rest = it->fields[field] & ~needed; rest; rest &= rest - 1) {
			sums->scores[__builtin_ctzll(rest)] += score;
			sums->usual[__builtin_ctzll(rest)] += it->usual;
			sums->suspects[__builtin_ctzll(rest)] += it->suspect > 0;
		}
	}
}

/* Of those that score next to the best, the least usual, and then the first. -1 if none scores. */
static int best_bit(const struct bit_sums *sums, double least, double slack)
{
	double best = least;
	int found = -1;

	for (int bit = 0; bit < 64; bit++)
		if (sums->suspects[bit] >= LISTED_SAMPLES)
			best = fmax(best, sums->scores[bit]);
	for (int bit = 0; bit < 64; bit++)
		if (sums->suspects[bit] >= LISTED_SAMPLES &&
		    sums->scores[bit] > fmax(least, best - slack) &&
		    (found < 0 || sums->usual[bit] < sums->usual[found]))
			found = bit;
	return found;
}

struct bit_cover {
	__u64 bits;
	double score, usual;
};

/* It chooses greedily, with @caution. Its sums are by the fit's own. */
static struct bit_cover cover_bits(const struct fit *fit, int field, double caution)
{
	struct bit_cover cover = {};
	double least = fit->slack;
	struct fit chooser = *fit;
	struct bit_sums sums;

	chooser.caution = caution;
	for (;;) {
		int bit;

		sum_bits(&chooser, field, 0, cover.bits, &sums);
		bit = best_bit(&sums, least, fit->slack);
		if (bit < 0)
			break;
		cover.bits |= 1ULL << bit;
		least = fmax(least, CRUMB_PART * sums.scores[bit]);
	}
	for_each_member(it, fit) {
		if (!(it->fields[field] & cover.bits))
			continue;
		cover.score += score_of(fit, it);
		cover.usual += it->usual;
	}
	return cover;
}

/* Greed takes one broad bit before many narrow ones, so it is also tried with far more caution. */
void fit_any_bit(struct fit *fit, int field)
{
	struct bit_cover best, narrow;
	struct clause clause = {};

	fit_choose(fit, BIT(field));
	best = cover_bits(fit, field, fit->caution);
	narrow = cover_bits(fit, field, MOST_CAUTION);
	if (narrow.score >= best.score - fit->slack && narrow.usual < best.usual)
		best = narrow;
	if (best.bits && best.score >= fit->score - fit->slack)
		clause = clause_of(best.bits, 1, ~0ULL);
	clause_set(fit->search, field, clause);
}

void fit_all_bits(struct fit *fit, int field)
{
	struct bit_sums sums;
	__u64 bits = 0;
	double score;

	fit_choose(fit, BIT(field));
	score = fit->score;
	for (int bit = 0; bit >= 0;) {
		sum_bits(fit, field, bits, 0, &sums);
		bit = best_bit(&sums, score + fit->slack, ROUNDING * fit->suspect);
		if (bit >= 0) {
			bits |= 1ULL << bit;
			score = sums.scores[bit];
		}
	}
	clause_set(fit->search, field, bits ? clause_of(bits, bits, bits) : (struct clause){});
}

void search_set(struct search *search, const struct signature *signature)
{
	for (int field = 0; field < PKT_FIELDS; field++)
		clause_set(search, field, signature->clauses[field]);
}

struct point search_sum(const struct search *search)
{
	struct point sum = {};

	for (const struct point *it = search->points; it < search->points + search->count; it++) {
		if (it->misses)
			continue;
		sum.suspect += it->suspect;
		sum.usual += it->usual;
		sum.flow += it->flow;
		sum.samples += it->suspect > 0;
	}
	return sum;
}
