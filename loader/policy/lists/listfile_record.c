/*
 * The rule for every format. A record with one possible entry is read. With several, the others
 * must restate the first, or be its other end, its netmask or its twin in IPv6. Anything else is
 * refused, with the `field` that would settle it.
 */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "policy/lists/listfile.h"

/* Ranges mostly begin and end with a /24, or in IPv6 a /120. Two hosts seldom do, */
#define BLOCK_BITS 8
/* and seldom share a /16, or in IPv6 a /64. */
#define NEAR_LENGTH(ipv6) ((ipv6) ? 64 : 16)

/* The two cells that an entry is made of. */
struct pair {
	const struct cell *first, *second; /* the second is NULL if there is only one */
	enum {
		PAIR_LENGTH,
		PAIR_ENDS,
		PAIR_LIKELY_ENDS,  /* by names that a connection could have too */
		PAIR_POSSIBLE_ENDS /* by their place alone */
	} kind;
};

static int bits_of(const struct cell *cell)
{
	return cell->range.ipv6 ? 128 : 32;
}

static bool starts_block(const struct cell *cell, long length)
{
	return length == 128 || !(address_number(cell->range.first) << length);
}

/* A number, of which a spreadsheet may have made 24.0, or a netmask of /8 or longer; or -1. */
static long length_in(const struct cell *cell)
{
	const char *text = cell->text + (*cell->text == '/');
	u128 hosts = ~address_number(cell->range.first);
	double written;
	long number;
	char *end;

	if (cell->kind == CELL_ENTRY && cell->bare && !(hosts >> 120) && !(hosts & (hosts + 1)))
		return 128 - __builtin_popcountll(hosts >> 64) - __builtin_popcountll(hosts);
	if (cell->kind || !isdigit((unsigned char)*text))
		return -1;
	number = strtol(text, &end, 10);
	if (!*end)
		return number;
	written = strtod(text, &end);
	return *end || written > 128 || written != floor(written) ? -1 : lround(written);
}

static bool is_length(const struct cell *cell)
{
	return (cell->kind < CELL_BROKEN || length_in(cell) >= 0) && names_a_length(cell->name);
}

static bool is_candidate(const struct cell *cell)
{
	return cell->kind >= CELL_BROKEN && cell->chosen && !is_length(cell);
}

const struct cell *record_first(const struct record *record)
{
	for_each_cell(cell, record)
		if (is_candidate(cell))
			return cell;
	return NULL;
}

/* What `field` would call it. */
static const char *label(const struct record *record, const struct cell *cell,
			 struct quantity *room)
{
	bool by_number = !*cell->name;

	for_each_cell(other, record)
		by_number |= other->column != cell->column && !strcasecmp(other->name, cell->name);
	if (!by_number || !cell->column)
		return cell->name;
	snprintf(room->text, sizeof(room->text), "%u", cell->column);
	return room->text;
}

#define LABEL(cell) label(record, cell, &(struct quantity){})

int record_refuse(const struct record *record, struct error *err)
{
	const struct cell *first = record_first(record), *second = NULL;
	char names[400] = "", both[2 * LIST_NAME_SIZE + 32] = "";
	size_t len = 0;

	for_each_cell(cell, record) {
		if (is_candidate(cell) && len < sizeof(names))
			len += snprintf(names + len, sizeof(names) - len, "%s%s (%.48s)",
					len ? ", " : "", LABEL(cell), cell->text);
		if (is_candidate(cell) && cell != first && !second)
			second = cell;
	}
	if (second && first->bare && second->bare)
		snprintf(both, sizeof(both),
			 length_in(second) < 0 ? "for a range, field: \"%s..%s\"; "
					       : "with its netmask, field: \"%s/%s\"; ",
			 LABEL(first), LABEL(second));
	return error_set(
		err, -ENOTUNIQ,
		"several fields could be the entry: %s; " CHOOSE
		", as in field: \"%s\"; %sfor all, field: \"*\", or write one entry a line",
		names, LABEL(first), both);
}

static int refuse_pair(const struct record *record, struct pair pair, const char *fault,
		       struct error *err)
{
	const char *first = LABEL(pair.first), *second = LABEL(pair.second);

	return error_set(
		err, -EINVAL,
		"with %s (%.48s) and %s (%.48s), %s; " CHOOSE
		": field: \"%s%s%s\" reads the two together, and field: \"%s..%s\" the first alone",
		first, pair.first->text, second, *pair.second->text ? pair.second->text : "empty",
		fault, first, pair.kind == PAIR_LENGTH ? "/" : "..", second, first, first);
}

/* Widens @range from the first cell to both. Returns what stands against that, or NULL. */
static const char *range_of_pair(struct pair pair, struct range *range)
{
	long length = length_in(pair.second);
	struct prefix prefix;

	if (!pair.first->chosen || !pair.second->chosen)
		return "the names say that they belong together, but the field takes only one";
	if (pair.kind == PAIR_LENGTH) {
		if (length < 0)
			return "the second is not a prefix length";
		if (length > bits_of(pair.first) || !starts_block(pair.first, length))
			return "the length does not fit the address";
		prefix = prefix_of(range->first, range->ipv6, length);
		*range = prefix_range(&prefix);
		return NULL;
	}
	if (pair.first->kind != CELL_ENTRY || pair.second->kind != CELL_ENTRY ||
	    !pair.first->bare || !pair.second->bare)
		return "one end of the range is no address, or was cut short";
	if (range->ipv6 != pair.second->range.ipv6)
		return "the range mixes IPv4 and IPv6";
	range->last = pair.second->range.last;
	if (address_compare(range->first, range->last) > 0)
		return "the range ends before it starts";
	return NULL;
}

/*
 * Two addresses may as well be two hosts, unless they have the shape of a range. With @expected an
 * earlier record had it, which settles a narrow range but never a wide one.
 */
static bool is_doubtful(struct pair pair, const struct range *range, bool expected)
{
	int block = bits_of(pair.first) - BLOCK_BITS;
	u128 span = address_number(range->last) - address_number(range->first);
	bool starts = starts_block(pair.first, block);
	bool ends = !(~address_number(range->last) << block);

	if (pair.kind == PAIR_LENGTH || pair.kind == PAIR_ENDS)
		return false;
	if (pair.kind == PAIR_POSSIBLE_ENDS && !expected)
		return !(starts && ends);
	return !starts && !ends && span >> (128 - NEAR_LENGTH(range->ipv6));
}

/* The two cells that `field` names. */
static struct pair chosen_pair(const struct listfile *file, const struct record *record)
{
	const struct list_field *field = &file->field;
	struct pair pair = { &field->first.missing, &field->second.missing,
			     field->is_range ? PAIR_ENDS : PAIR_LENGTH };

	for_each_cell(cell, record) {
		if (cell->chosen & CHOSEN_FIRST)
			pair.first = cell;
		if (cell->chosen & CHOSEN_SECOND)
			pair.second = cell;
	}
	if (!pair.first->bare || pair.first->kind != CELL_ENTRY)
		pair.second = NULL;
	return pair;
}

static struct pair find_pair(const struct listfile *file, const struct record *record,
			     const struct cell *first)
{
	const struct cell *next = first + 1, *other;
	bool is_last, sure;

	if (!first->bare || first->kind != CELL_ENTRY || record->count == 1)
		return (struct pair){ first };
	if ((other = named_end(record, first, &is_last, &sure)))
		return (struct pair){ is_last ? other : first, is_last ? first : other,
				      sure ? PAIR_ENDS : PAIR_LIKELY_ENDS };
	if (record->positional && !file->field.is_pattern && next < record->cells + record->count &&
	    next->bare && next->chosen && length_in(next) < 0) {
		struct pair reversed = { next, first, PAIR_POSSIBLE_ENDS };
		struct range range = next->range;

		if (next->column == file->paired_column ||
		    (!file->entries && !range_of_pair(reversed, &range) &&
		     !is_doubtful(reversed, &range, false)))
			return reversed;
		return (struct pair){ first, next, PAIR_POSSIBLE_ENDS };
	}
	for_each_cell(cell, record)
		if (cell != first && (is_length(cell) ||
				      (cell == next && *cell->text == '/' && length_in(cell) >= 0)))
			return (struct pair){ first, cell, PAIR_LENGTH };
	return (struct pair){ first };
}

/*
 * A count of hits fits as a length now and then, so only a file in which most numbers do is
 * refused. Registries give a number of addresses in place of a length.
 */
static void note_numbers(struct listfile *file, const struct record *record,
			 const struct cell *address)
{
	int bits = bits_of(address), lead = 0;

	for_each_cell(cell, record) {
		long number = cell->chosen && !cell->kind ? length_in(cell) : -1;
		long length = number && !(number % (1 << BLOCK_BITS)) ? bits - BLOCK_BITS : number;

		if (lead > 0 || number < 0 || number == bits)
			continue;
		lead = -1;
		if (length >= bits || !starts_block(address, length) ||
		    word_among(cell->name, "count hits score port"))
			continue;
		lead = 1;
		if (!file->sized_line) {
			file->sized_line = file->line;
			refuse_pair(record, (struct pair){ address, cell },
				    "the second may be a length or size", &file->sized);
		}
	}
	file->sized_lead += lead;
}

static int read_entry(struct listfile *file, const struct record *record, struct pair pair,
		      struct cell *entry, struct error *err)
{
	const struct cell *first = pair.first;
	bool expected =
		first->column == file->paired_column &&
		(first->column || (*first->name && !strcmp(first->name, file->paired_name)));
	const char *fault;

	*entry = *first;
	if (!pair.second) {
		if (first->bare && expected)
			return error_set(err, -EINVAL,
					 "%.48s lacks the length or other end that earlier entries "
					 "have; was the file cut short?",
					 first->text);
		if (first->bare)
			note_numbers(file, record, first);
		return cell_add(file, entry, err);
	}
	if ((fault = range_of_pair(pair, &entry->range)))
		return refuse_pair(record, pair, fault, err);
	if (!is_doubtful(pair, &entry->range, expected)) {
		file->paired_column = first->column;
		memccpy(file->paired_name, first->name, '\0', LIST_NAME_SIZE - 1);
	} else if (strcmp(first->text, pair.second->text) != 0) {
		return record_refuse(record, err);
	}
	return cell_add(file, entry, err);
}

/* The entry again, or one of its ends. */
static bool restates(const struct cell *cell, const struct range *entry)
{
	bool starts = !address_compare(cell->range.first, entry->first);
	bool ends = !address_compare(cell->range.last, entry->last);

	return cell->kind == CELL_ENTRY && cell->range.ipv6 == entry->ipv6 &&
	       (cell->bare ? starts || ends : starts && ends);
}

int record_read(struct listfile *file, const struct record *record, const struct cell *first,
		struct error *err)
{
	struct pair pair =
		first->chosen & CHOSEN ? find_pair(file, record, first) : chosen_pair(file, record);
	struct cell entry;
	int ret = read_entry(file, record, pair, &entry, err);

	for_each_cell(cell, record) {
		if (ret || cell == pair.first || cell == pair.second || !is_candidate(cell) ||
		    restates(cell, &entry.range))
			continue;
		if (!file->field.is_pattern && (pair.second || !are_twins(pair.first, cell)))
			return record_refuse(record, err);
		ret = cell_add(file, cell, err);
	}
	return ret;
}
