/* A list of lines: its titles and header, and the statements of firewalls and servers. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "policy/lists/listfile_cells.h"

#define MAX_TITLE_LINES 5
#define WORD_SIZE 32

struct list_lines {
	struct listfile *file;
	struct row row;
	/* The fullest line before the first entry. Its names are by column, from 1. */
	char names[LIST_MAX_LINE_BYTES + 3][WORD_SIZE * 2];
	unsigned int name_count, names_filled;
	bool names_commented;
	char delimiter;
	char titles[MAX_TITLE_LINES][WORD_SIZE]; /* the first word of each */
	int title_count;
	size_t stray_line;	 /* a title that may have been a row with a mistyped entry */
	char sets[2][WORD_SIZE]; /* that the statements add to: IPv4, IPv6 */
	size_t sentences;	 /* entries among words that nothing explains */
	struct doubt message;
};

/* Whether @text starts with these words. */
static bool starts_with(const char *text, const char *words)
{
	for (; *words; words++) {
		size_t blanks = strspn(text, " \t");

		if (*words == ' ' ? !blanks : tolower((unsigned char)*text) != *words)
			return false;
		text += *words == ' ' ? blanks : 1;
	}
	return !*text || strchr(" \t;", *text);
}

/* A spreadsheet may quote a comment. */
static char *comment_in(char *line)
{
	char *text = line + strspn(line, "\"");

	if (*text == '#' || *text == ';' || !strncmp(text, "//", 2))
		return text + strspn(text, "#;/ ");
	return NULL;
}

static void take_names(struct list_lines *lines, bool commented)
{
	const struct row *row = &lines->row;
	unsigned int filled = row->delimiter ? row->filled : 1;

	/* Publishers put the header in a comment, but a real one comes first. */
	if (commented ? filled < 2 || (lines->name_count && !lines->names_commented)
		      : filled < lines->names_filled && !lines->names_commented)
		return;
	lines->name_count = row->count ? row->cells[row->count - 1].column : 0;
	lines->names_filled = filled;
	lines->names_commented = commented;
	lines->delimiter = row->delimiter ?: ',';
	for (size_t i = 0; i <= lines->name_count; i++)
		lines->names[i][0] = '\0';
	for (const struct cell *cell = row->cells; cell < row->cells + row->count; cell++) {
		char *name = lines->names[cell->column];
		size_t len = strlen(name);

		snprintf(name + len, sizeof(*lines->names) - len, "%s%s", len ? " " : "",
			 cell->text);
	}
}

static const char *first_word(const struct row *row)
{
	return *row->cells->text ? row->cells->text : row->cells->name;
}

/* Words for the reader, as opposed to a first entry that is mistyped or is a host's name. */
static bool is_title(const struct list_lines *lines, const char *line)
{
	const char *word = first_word(&lines->row), *dot = strchr(word, '.');
	const char *field = lines->file->field;

	if (lines->title_count == MAX_TITLE_LINES || resembles_address(line) ||
	    (starts_with(line, "deny") && (strchr(line, '.') || strcasestr(line, " all"))))
		return false;
	return (field && !isdigit((unsigned char)*field) && strcasestr(line, field)) ||
	       (!(dot && isalnum((unsigned char)dot[1])) && word[strspn(word, "0123456789:/")]);
}

static int refuse_field(const struct list_lines *lines, const char *line, struct error *err)
{
	char names[512] = "";

	for (size_t i = 1, len = 0; i <= lines->name_count && len < sizeof(names); i++)
		len += snprintf(names + len, sizeof(names) - len, "%s%s",
				len ? ", " : "; the header has ", lines->names[i]);
	return error_set(err, -EINVAL, "there is no field \"%.64s\" in \"%.64s\"%s",
			 lines->file->field, line, names);
}

static int read_addressless(struct list_lines *lines, const char *line, struct error *err)
{
	const struct row *row = &lines->row;
	struct listfile *file = lines->file;
	const char *word = first_word(row);
	bool filled = false;

	if (!file->entries && is_title(lines, line)) {
		if (row->delimiter && row->filled == lines->names_filled &&
		    !lines->names_commented && strchr(line, '.'))
			lines->stray_line = file->line;
		snprintf(lines->titles[lines->title_count++], WORD_SIZE, "%s", word);
		take_names(lines, false);
		return 0;
	}
	/* Joined files repeat their header, and Tor's list has such lines for every entry. */
	for (int i = 0; file->entries && i < lines->title_count; i++)
		if (!strcmp(word, lines->titles[i]) && !resembles_address(line))
			return 0;
	for (const struct cell *cell = row->cells; cell < row->cells + row->count; cell++) {
		if (cell->wanted && cell->kind != CELL_ENTRY && (cell->kind || file->field))
			return cell_add(file, cell, err);
		filled |= cell->wanted;
	}
	for (size_t i = 1; file->field && !filled && i <= lines->name_count; i++)
		if (!strcasecmp(lines->names[i], file->field) && i <= row->columns)
			return 0;
	if (file->field)
		return refuse_field(lines, line, err);
	return error_set(err, -EINVAL, "there is no address in \"%.64s\"", line);
}

/* As in "10.1" and "192.0.2.", which Apache and hosts.deny take for networks. */
static bool is_partial(const char *text)
{
	if (!isdigit((unsigned char)*text) || !strchr(text, '.'))
		return false;
	for (size_t digits; *text; text += digits + !!text[digits]) {
		digits = strspn(text, "0123456789*");
		if (digits > 3 || (text[digits] && text[digits] != '.'))
			return false;
	}
	return true;
}

static int note_set(struct list_lines *lines, const struct cell *entry, const char *set,
		    struct error *err)
{
	char *known = lines->sets[entry->range.ipv6];

	if (*known && strncmp(known, set, WORD_SIZE - 1) != 0)
		return error_set(
			err, -EINVAL,
			"this adds to \"%.32s\", and an earlier line to \"%s\"; keep each set "
			"in a file of its own",
			set, known);
	snprintf(known, WORD_SIZE, "%s", set);
	return 0;
}

/* The words around an address can turn it into the opposite of an entry. */
static int check_statement(struct list_lines *lines, const struct cell *entry, struct error *err)
{
	const struct cell *cells = lines->row.cells, *end = cells + lines->row.count;
	const char *set = !strcmp(cells->text, "add") && !*cells[1].name && !cells[1].kind
				  ? cells[1].text
				  : NULL;
	enum sense sense = SENSE_NONE;
	int words = 0;

	for (const struct cell *cell = cells; cell < end; cell++) {
		if (*cell->name ? !strcmp(cell->name, "disabled") && !strcmp(cell->text, "yes")
				: word_among(cell->text, "! != not no except nomatch del delete "
							 "remove -d daddr") ||
					  starts_with(cells->text, "allow"))
			return error_set(
				err, -EINVAL,
				"a list cannot hold an exception, and \"%.32s\" may make one of "
				"%.48s; put it in another group",
				*cell->name ? cell->name : cell->text, entry->text);
		if (!cell->kind && cell->wanted && is_partial(cell->text))
			return cell_add(lines->file, cell, err);
		set = strcmp(cell->name, "list") ? set : cell->text;
		sense = sense ?: sense_of(cell->text);
		words += isalpha((unsigned char)*cell->text) && !*cell->name;
	}
	for (int i = 0; i < lines->title_count; i++)
		if ((set || sense) && !strcmp(cells->text, lines->titles[i]))
			return error_set(err, -EINVAL, "an earlier \"%s\" line has no address",
					 lines->titles[i]);
	/* "Too many requests from 192.0.2.1" may be all that a download brought, or a title. */
	if (!set && !sense && !lines->file->field && !lines->sentences++) {
		lines->message = (struct doubt){ words > 2, lines->file->line };
		error_write(&lines->message.err, NULL,
			    "%.48s stands in what looks like a message, not in a list; if it is an "
			    "entry, choose it with \"field:\" or --field: %u",
			    entry->text, entry->column);
	}
	return (set ? note_set(lines, entry, set, err) : 0)
		       ?: sense_note(lines->file, sense ?: SENSE_DENY, err);
}

/* A verdict in a column of its own, or as the word after the entry, or nginx's "ADDRESS 0;". */
static enum sense sense_of_row(const struct row *row, const char *line)
{
	const char *value = line + strcspn(line, " " DELIMITERS), *end;
	enum sense sense = SENSE_NONE;

	value += strspn(value, " \t");
	end = value + strcspn(value, " " DELIMITERS);
	if (end > value && *end == ';' && strchr("#", end[1 + strspn(end + 1, " \t")]))
		return sense_of(strndupa(value, end - value))
			       ?: word_among(strndupa(value, end - value), "0 \"\" '' no off false")
				  ? SENSE_ALLOW
				  : SENSE_DENY;
	for (size_t i = 0; !sense && i < row->count; i++)
		if (i == 1 ||
		    (row->cells[i].starts && (i + 1 == row->count || row->cells[i + 1].starts)))
			sense = sense_of(row->cells[i].text);
	return sense;
}

static void name_cells(struct list_lines *lines)
{
	const char *field = lines->file->field;
	struct row *row = &lines->row;
	__u64 column = 0;

	if (field)
		digits_parse(field, LIST_MAX_LINE_BYTES, &column);
	for (struct cell *cell = row->cells; cell < row->cells + row->count; cell++) {
		if (!*cell->name && !row->statement && cell->column <= lines->name_count &&
		    (row->delimiter || row->count == lines->name_count))
			cell->name = lines->names[cell->column];
		cell->wanted = !field || cell->column == column || !strcasecmp(cell->name, field);
	}
	if (row->cells->kind == CELL_MENTION && !strstr(row->cells->text, "://"))
		row->cells->kind = CELL_BROKEN;
}

static int read_row(struct list_lines *lines, char *line, struct error *err)
{
	struct listfile *file = lines->file;
	struct row *row = &lines->row;
	int ret = row_split(row, file, line, lines->delimiter, err);
	struct record record = { RECORD_LINE, row->cells, row->count };
	bool was_paired = file->paired;
	const struct cell *entry;

	if (ret || !row->count)
		return ret;
	name_cells(lines);
	entry = record_first(&record);
	if (!entry)
		return read_addressless(lines, line, err);
	if (lines->stray_line && !file->entries && entry > row->cells) {
		file->line = lines->stray_line;
		return error_set(err, -EINVAL, "there is no address in this row");
	}
	ret = row->statement ? check_statement(lines, entry, err)
			     : sense_note(file, sense_of_row(row, line), err);
	ret = ret ?: record_read(file, &record, entry, err);
	if (!ret && was_paired && !file->paired && gzeof(file->stream) && entry->bare &&
	    entry + 2 == row->cells + row->count &&
	    !entry[1].text[strspn(entry[1].text, "0123456789.")])
		return error_set(err, -EINVAL, "\"%.16s\" is no address; was the file cut short?",
				 entry[1].text);
	return ret ?: listfile_flush(file, err);
}

/* Leaves of "NAME:FIRST-LAST", and of other statements, what the rule should see. */
static char *strip_syntax(char *line)
{
	char *colon = strrchr(line, ':'), *quote = strstr(line, "comment");
	struct cell cell = { "", colon ? colon + 1 : "" };

	if (strchr(cell.text, '-') && (cell_classify(&cell), cell.kind == CELL_ENTRY) &&
	    !resembles_address(strndupa(line, colon - line)))
		return colon + 1;
	if (quote && (quote += strlen("comment"), strspn(quote, "= ") == 1) && quote[1] == '"' &&
	    strchr(quote + 2, '"'))
		memset(quote + 1, ' ', strchr(quote + 2, '"') - quote);
	if (starts_with(line, "require not ip"))
		memcpy(memset(line, ' ', strcasestr(line, "not") + 3 - line), "deny",
		       sizeof("deny") - 1);
	return line;
}

static int read_line(struct list_lines *lines, char *line, struct error *err)
{
	char *comment = comment_in(line);
	int ret = 0;

	if (comment && !lines->file->entries && strpbrk(comment, DELIMITERS) &&
	    lines->file->line < 1000 && !row_split(&lines->row, NULL, comment, ',', err))
		take_names(lines, true);
	/* A spreadsheet saves an empty row as its separators. */
	if (comment || !line[strspn(line, " \"\x1a" DELIMITERS)])
		return 0;
	if (*line == '<' && !lines->file->entries &&
	    (lines->names_filled < 2 || lines->names_commented))
		return error_set(err, -EINVAL,
				 "this looks like HTML or other markup, not a list of addresses; "
				 "did a download fail?");
	/* These take nothing from a list. */
	if (starts_with(line, "require all granted") || starts_with(line, "allow from all") ||
	    starts_with(line, "/ipv6 firewall address-list"))
		return 0;
	if (!starts_with(line, "deny") && !starts_with(line, "allow"))
		return read_row(lines, strip_syntax(line), err);
	*strchrnul(line, '#') = '\0';
	for (char *tab = line; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	while (!ret && line) {
		char *directive = strsep(&line, ";");

		directive += strspn(directive, " ");
		if (!starts_with(directive, "allow all"))
			ret = read_row(lines, directive, err);
	}
	return ret;
}

int listfile_read_lines(struct listfile *file, struct error *err)
{
	struct list_lines *lines = must(calloc(1, sizeof(*lines)));
	char line[LIST_MAX_LINE_BYTES + 1];
	int ret;

	lines->file = file;
	lines->delimiter = ',';
	csv_init(&lines->row.csv, 0);
	while ((ret = listfile_next_line(file, line, err)) == NEXT_LINE &&
	       !(ret = read_line(lines, line, err)))
		continue;
	if (ret == NEXT_JSON)
		ret = listfile_read_json(file, line, err);
	if (!ret && lines->sentences &&
	    (file->entries == 1 ? lines->message.votes : lines->sentences * 2 <= file->entries)) {
		file->line = lines->message.line;
		ret = error_set(err, -EINVAL, "%s", lines->message.err.text);
	}
	csv_free(&lines->row.csv);
	free(lines);
	return ret;
}
