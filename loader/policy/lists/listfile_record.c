/*
 * The rule for every format. A record with one thing that can be its entry is read, wherever that
 * stands. With several, or with what may be a length or another end, only certain shapes are.
 */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "policy/lists/listfile.h"

#define CHOOSE "choose with \"field:\" or --field"
#define MAX_NAMED 6

#define for_each_cell(each, record)                       \
	for (const struct cell *(each) = (record)->cells; \
	     (each) < (record)->cells + (record)->count; (each)++)

/* Looks at the last part of a JSON path. */
static bool name_has(const char *name, const char *words)
{
	const char *dot = strrchr(name, '.');

	name = dot ? dot + 1 : name;
	while (*name && *words) {
		size_t len = strcspn(words, " ");

		for (const char *c = name; *c; c++)
			if ((*c | 0x20) == *words && !strncasecmp(c, words, len))
				return true;
		words += len + !!words[len];
	}
	return false;
}

/* One party to a connection, as "src_ip" does. */
static bool names_a_party(const char *name)
{
	return name_has(name, "src dst source dest client server remote local peer gateway target");
}

static bool is_candidate(const struct cell *cell)
{
	return cell->kind >= CELL_BROKEN && cell->wanted &&
	       (strncmp(cell->text, "255.", strlen("255.")) != 0 || !name_has(cell->name, "mask"));
}

const struct cell *record_first(const struct record *record)
{
	for_each_cell(cell, record)
		if (is_candidate(cell))
			return cell;
	return NULL;
}

static struct quantity label(const struct cell *cell)
{
	struct quantity out;

	if (*cell->name)
		snprintf(out.text, sizeof(out.text), "%s", cell->name);
	else
		snprintf(out.text, sizeof(out.text), "%u", cell->column);
	return out;
}

int record_refuse(const struct record *record, struct error *err)
{
	char names[MAX_NAMED * (sizeof(struct quantity) + 56)] = "";
	size_t len = 0, named = 0;

	for_each_cell(cell, record)
		if (is_candidate(cell) && named++ < MAX_NAMED)
			len += sprintf(names + len, "%s%s (%.48s)", len ? ", " : "",
				       label(cell).text, cell->text);
	return error_set(err, -ENOTUNIQ,
			 "several fields could be the entry: %s; " CHOOSE
			 ", or write one entry a line and a range as FIRST-LAST",
			 names);
}

static int bits_of(const struct cell *cell)
{
	return cell->range.ipv6 ? 128 : 32;
}

static bool starts_block(const struct cell *cell, int length)
{
	return length == 128 || !(address_number(cell->range.first) << length);
}

static bool ends_block(const struct cell *cell, int length)
{
	return !(~address_number(cell->range.last) << length);
}

/* The length that it stands for, or -1. As a range's end it would take in most of the Internet. */
static int netmask_length(const struct cell *cell, const struct cell *address)
{
	__u32 hosts = ~(cell->range.first.high >> 32);

	if (cell->kind != CELL_ENTRY || cell->range.ipv6 || hosts >> 24 || hosts & (hosts + 1) ||
	    (!hosts && address->range.first.high >> 56 >= 224))
		return -1;
	return 32 - __builtin_popcount(hosts);
}

/* Or -1. A spreadsheet may have made 24.0 of it. */
static long number_in(const struct cell *cell)
{
	const char *text = cell->text + (*cell->text == '/');
	char *end = "";
	double number = isdigit((unsigned char)*text) ? strtod(text, &end) : -1;

	return number < 0 || number > 1e18 || *end || number != (double)(long)number ? -1
										     : (long)number;
}

/* True if this is the first record to raise the doubt, which should then put it in words. */
static bool vote(struct listfile *file, struct doubt *doubt, bool doubtful)
{
	bool first = doubtful && !doubt->line;

	doubt->votes += doubtful ? 1 : -1;
	if (first)
		doubt->line = file->line;
	return first;
}

static bool names_a_length(const char *name, long number, int bits)
{
	if (name_has(name, "count prefixes max list"))
		return false;
	return name_has(name, number > bits ? "prefix mask cidr" : "prefix mask cidr len bits");
}

/* Registries give a number of addresses in place of a length. */
static bool may_be_size(const struct cell *address, const struct cell *cell, long number)
{
	if (number >= 256 && !(number % 256))
		return starts_block(address, bits_of(address) - 8);
	return number < bits_of(address) && starts_block(address, number) &&
	       !name_has(cell->name, "count hits score port");
}

/* Sets *@length for an address that has one beside it, under a name that says so. */
static int find_length(struct listfile *file, const struct record *record,
		       const struct cell *address, const struct cell **holder, long *length,
		       struct error *err)
{
	const struct cell *suspect = NULL;
	int bits = bits_of(address);
	bool numbered = false;

	for_each_cell(cell, record) {
		int mask = cell == address ? -1 : netmask_length(cell, address);
		long number = mask < 0 ? number_in(cell) : mask;

		if (number < 0 && !cell->kind && *cell->text && name_has(cell->name, "len") &&
		    name_has(cell->name, "prefix mask cidr"))
			return error_set(err, -EINVAL, "%s (%.16s) is not a prefix length",
					 label(cell).text, cell->text);
		if (number < 0)
			continue;
		if (names_a_length(cell->name, number, bits)) {
			if (number <= bits && starts_block(address, number)) {
				*holder = cell;
				*length = number;
				return 0;
			}
			if (file->field && !name_has(cell->name, "prefix mask cidr"))
				continue;
			return error_set(err, -EINVAL,
					 "%s (%.16s) does not fit %.48s as its length",
					 label(cell).text, cell->text, address->text);
		}
		if (mask >= 0 && !file->field)
			return error_set(
				err, -EINVAL,
				"\"%.64s\" looks like a netmask; write a prefix length, as in /24",
				cell->text);
		if (*cell->text == '/' && cell == address + 1)
			return error_set(err, -EINVAL, "\"%.64s\" must touch its address",
					 cell->text);
		numbered |= number != bits;
		if (!suspect && may_be_size(address, cell, number))
			suspect = cell;
	}
	/* A count of hits fits as a length now and then, but not in most of a file. */
	if (numbered && !file->field && vote(file, &file->length, suspect) && suspect)
		error_write(&file->length.err, NULL,
			    "field %s (%.16s) may be the length or size of %.48s; write "
			    "ADDRESS/LENGTH, "
			    "or name it prefix_length; for the address alone, " CHOOSE ": %s",
			    label(suspect).text, suspect->text, address->text, label(address).text);
	return 0;
}

static bool find_named_ends(const struct record *record, const char *starts, const char *ends,
			    const struct cell *pair[2])
{
	const struct cell *start = NULL, *end = NULL;

	for_each_cell(cell, record) {
		if (cell->bare && !start && name_has(cell->name, starts))
			start = cell;
		else if (cell->bare && !end && name_has(cell->name, ends))
			end = cell;
	}
	if (!start || !end || !(start->wanted || end->wanted))
		return false;
	pair[0] = start;
	pair[1] = end;
	return true;
}

/* The two parties to a connection are mostly far apart, and neither is at the edge of a block. */
static void vote_on_ends(struct listfile *file, const struct record *record,
			 const struct cell *pair[2])
{
	u128 span = address_number(pair[1]->range.first) - address_number(pair[0]->range.first);
	int block = bits_of(pair[0]) - 8;

	if (vote(file, &file->ends,
		 span >> (pair[0]->range.ipv6 ? 64 : 112) && !starts_block(pair[0], block) &&
			 !ends_block(pair[1], block)))
		record_refuse(record, &file->ends.err);
}

/* Sets pair[1] if the entry is a range in two cells. Returns whether their names say so. */
static bool find_ends(struct listfile *file, const struct record *record,
		      const struct cell *pair[2])
{
	const struct cell *first = pair[0], *next = first + 1;
	int block = bits_of(first) - 8;

	if (find_named_ends(record, "start first begin", "end last stop", pair))
		return true;
	if (find_named_ends(record, "from low min", "to high upper max", pair)) {
		vote_on_ends(file, record, pair);
		return true;
	}
	if (file->field || next == record->cells + record->count || !first->bare || !next->bare ||
	    !first->starts || !next->starts || netmask_length(next, first) >= 0 ||
	    names_a_party(first->name) || names_a_party(next->name))
		return false;
	if (record->kind == RECORD_LINE && first == record->cells) {
		pair[1] = next;
		vote_on_ends(file, record, pair);
	} else if (starts_block(first, block) && ends_block(next, block)) {
		pair[1] = next;
	}
	return false;
}

/* The entry again, or one of its ends. */
static bool restates(const struct cell *cell, const struct range *entry)
{
	int shared = !address_compare(cell->range.first, entry->first) +
		     !address_compare(cell->range.last, entry->last);

	return cell->range.ipv6 == entry->ipv6 && shared >= (cell->bare ? 1 : 2);
}

void record_warn(struct listfile *file, const struct cell *cell, const char *fate)
{
	struct error note;

	if (file->warned_several)
		return;
	error_write(&note, NULL, "field %s (%.48s) is %s; " CHOOSE, label(cell).text, cell->text,
		    fate);
	listfile_warn(file, &file->warned_several, note.text);
}

/* What is left once the entry has been made of @pair. */
static int read_others(struct listfile *file, const struct record *record,
		       const struct cell *pair[2], bool named, struct error *err)
{
	struct range entry = file->found.items[file->found.count - 1];
	bool leads = record->kind == RECORD_LINE && pair[0] == record->cells, twin = false;
	int ret = 0;

	for_each_cell(cell, record) {
		bool valid = cell->kind == CELL_ENTRY, beside = cell == (pair[1] ?: pair[0]) + 1;
		bool apart;

		if (ret || !is_candidate(cell) || cell == pair[0] || cell == pair[1] ||
		    (valid && restates(cell, &entry)))
			continue;
		if (valid && (named || (leads && !(pair[1] && cell->bare && beside))) &&
		    range_covers(&entry, &cell->range))
			continue;
		apart = record->kind != RECORD_LINE && !names_a_party(cell->name) &&
			!names_a_party(pair[0]->name) && !range_overlaps(&entry, &cell->range);
		if (named || (leads && !beside && !file->field)) {
			/* The entry is clear from its names or its place, and the rest is about it.
			 */
			record_warn(file, cell, "not read as an entry");
		} else if (apart && !twin && cell->range.ipv6 != entry.ipv6) {
			twin = true; /* one host's IPv4 and IPv6 address */
			ret = cell_add(file, cell, err);
		} else if (apart && record->kind == RECORD_DICTIONARY) {
			record_warn(file, cell, "read as an entry too");
			ret = cell_add(file, cell, err);
		} else {
			ret = record_refuse(record, err);
		}
	}
	return ret;
}

int record_read(struct listfile *file, const struct record *record, const struct cell *first,
		struct error *err)
{
	const struct cell *pair[2] = { first };
	bool named = record->count > 1 && find_ends(file, record, pair);
	struct cell entry = *pair[0];
	long length = -1;
	int ret = 0;

	if (pair[1] && entry.kind == CELL_ENTRY && pair[1]->kind == CELL_ENTRY) {
		entry.range.last = pair[1]->range.last;
		if (entry.range.ipv6 != pair[1]->range.ipv6 ||
		    address_compare(entry.range.first, entry.range.last) > 0) {
			return error_set(
				err, -EINVAL,
				"as a range, %s (%.48s) to %s (%.48s) %s; if it is none, " CHOOSE,
				label(pair[0]).text, pair[0]->text, label(pair[1]).text,
				pair[1]->text,
				pair[0]->range.ipv6 != pair[1]->range.ipv6
					? "mixes IPv4 and IPv6"
					: "ends before it starts");
		}
	} else if (pair[1] && entry.kind == CELL_ENTRY) {
		entry = *pair[1];
	} else if (entry.bare && entry.kind == CELL_ENTRY) {
		ret = find_length(file, record, pair[0], &pair[1], &length, err);
	}
	if (!ret && length >= 0) {
		struct prefix prefix = prefix_of(entry.range.first, entry.range.ipv6, length);

		entry.range = prefix_range(&prefix);
	}
	file->paired = pair[1];
	return ret ?: cell_add(file, &entry, err) ?: read_others(file, record, pair, named, err);
}
