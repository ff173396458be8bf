/* A list of lines: its titles and header, and the statements of firewalls and servers. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "policy/lists/listfile.h"

#define MAX_TITLE_LINES 5
/* Only so far into a file is a comment tried as its header. */
#define MAX_HEADER_LINE 1000
/* More unknown words than these around a file's only address make a sentence of it. */
#define MAX_STRAY_WORDS 2

/* Of ipset, RouterOS, Apache and Tor. With no address in them, they take nothing from a list. */
#define IDLE_STATEMENTS "create flush /ip /ipv6 order exitnode published laststatus"
#define NEGATIONS "! != not no except nomatch del delete remove -d daddr"

struct list_lines {
	struct listfile *file;
	struct row row, header;
	size_t header_line;
	int header_rank; /* how many columns it names, or -1 if it is in a comment */
	char delimiter;	 /* of the header, and then of the latest row */
	char titles[MAX_TITLE_LINES][LIST_MAX_LINE_BYTES + 1];
	int title_count;
	char sets[2][LIST_NAME_SIZE]; /* that the entries are under: IPv4, IPv6 */
	int strays;		      /* the unknown words around the latest entry */
	size_t stray_line;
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

/* The header is the fullest line before the first entry. One in a comment is a last resort. */
static void take_header(struct list_lines *lines, char *line, bool commented)
{
	int rank = -commented;

	for_each_cell(cell, &lines->row.record)
		rank += !commented && lines->row.delimiter && *cell->text;
	if (lines->header_line && rank < lines->header_rank)
		return;
	/* With no file to read on in, this cannot fail. */
	row_split(&lines->header, NULL, line, lines->row.delimiter, &(struct error){});
	lines->header_line = lines->file->line;
	lines->header_rank = rank;
	lines->delimiter = commented ? 0 : lines->header.delimiter;
}

/* In a header or title, this is rather a first entry that is mistyped, or a host's name. */
static bool is_failed_entry(const struct listfile *file, const char *word)
{
	const char *dot = strrchr(word, '.');

	return dot && isalnum((unsigned char)dot[1]) && !strchr(word, ' ') &&
	       !word_among(dot + 1, "ip addr address cidr prefix network") &&
	       !(file->field.text && field_chooses(&file->field, word, 0));
}

static bool is_title(const struct list_lines *lines, const char *line)
{
	const char *word = lines->row.cells->text;

	if (lines->file->entries || lines->title_count == MAX_TITLE_LINES ||
	    resembles_address(line))
		return false;
	if (lines->row.delimiter)
		return true;
	if (word_among(word, "deny add -a") && (strchr(line, '.') || strcasestr(line, " all")))
		return false;
	return !is_failed_entry(lines->file, word) && word[strspn(word, "0123456789:/")];
}

/* A line with no entry is a title, a header again, a row whose field is empty, or an error. */
static int read_addressless(struct list_lines *lines, char *line, struct error *err)
{
	struct listfile *file = lines->file;
	bool by_name = file->field.text && !file->field.is_pattern, has_field = false;
	const char *hint = "";

	if (word_among(lines->row.cells->text, IDLE_STATEMENTS) && !lines->row.delimiter)
		return 0;
	if (is_title(lines, line)) {
		memcpy(lines->titles[lines->title_count++], line, strlen(line) + 1);
		take_header(lines, line, false);
	}
	for (int i = 0; i < lines->title_count; i++)
		if (!strcmp(line, lines->titles[i]))
			return 0;
	for_each_cell(cell, &lines->row.record) {
		if (cell->chosen && *cell->text && cell->kind != CELL_ENTRY &&
		    (cell->kind || by_name))
			return cell_add(file, cell, err);
		has_field |= cell->chosen;
	}
	if (by_name && has_field)
		return 0;
	if (by_name)
		return error_set(err, -EINVAL, "there is no field \"%.64s\" in \"%.64s\"%s%.400s",
				 file->field.text, line,
				 lines->title_count ? "; the header is " : "",
				 lines->titles[MAX(lines->title_count - 1, 0)]);
	if (strpbrk(line, "{}$"))
		hint = "; a script or a configuration is not followed, so keep only its addresses";
	else if (*line == '-' ||
		 (isalpha((unsigned char)*line) && line[strcspn(line, ": ")] == ':'))
		hint = "; of YAML only one plain list is read, so keep that, or convert it to JSON";
	return error_set(err, -EINVAL, "there is no address in \"%.64s\"%s", line, hint);
}

/* The set that a statement adds to, or the key that its entry stands under; or "". */
static const char *set_of(const struct record *words, const struct cell *entry)
{
	for_each_cell(word, words)
		if (!strcmp(word->name, "list"))
			return word->text;
	if (*entry->name || entry == words->cells)
		return entry->name;
	if (!strcmp(words->cells->text, "add") && entry > words->cells + 1)
		return words->cells[1].text;
	/* A key in quotes is a word apart from its colon. */
	if (!strcmp(entry[-1].text, ":") && entry > words->cells + 1)
		return entry[-2].text;
	return strchr(entry[-1].text, ':') ? entry[-1].text : "";
}

/* Entries on lines of their own may yet be different fields of one record, as in YAML. */
static int note_set(struct list_lines *lines, const struct cell *entry, const char *set,
		    struct error *err)
{
	char *known = lines->sets[entry->range.ipv6];

	/* In hosts.deny, that one includes the others. */
	if (!*set || lines->file->field.is_pattern || !strcmp(set, "ALL:"))
		return 0;
	if (*known && strncmp(known, set, LIST_NAME_SIZE - 1) != 0)
		return error_set(
			err, -EINVAL,
			"this adds to \"%.32s\", and an earlier line to \"%.32s\"; keep each in "
			"a file of its own, or for all, write field: \"*\"",
			set, known);
	memccpy(known, set, '\0', LIST_NAME_SIZE - 1);
	return 0;
}

static bool negates(const struct cell *word)
{
	if (*word->name)
		return !strcmp(word->name, "disabled") && !strcmp(word->text, "yes");
	return word_among(word->text, word->column == 1 ? "allow " NEGATIONS : NEGATIONS);
}

/* The words that lead up to an address can turn it into the opposite of an entry. */
static int check_statement(struct list_lines *lines, const struct cell *entry, int *strays,
			   struct error *err)
{
	const char *set = set_of(&lines->row.record, entry);
	unsigned int sense = 0;

	for_each_cell(word, &lines->row.record) {
		const char *dot = strchr(word->text, '.');

		if (negates(word))
			return error_set(
				err, -EINVAL,
				"a list cannot hold an exception, and \"%.32s\" may make one "
				"of %.48s; put it in another group",
				*word->name ? word->name : word->text, entry->text);
		/* Apache and hosts.deny take "10.1" and "192.0.2." for networks. */
		if (!word->kind && word->chosen && word->column > 1 && dot &&
		    !word->text[strspn(word->text, "0123456789.*")] &&
		    strlen(strrchr(dot, '.')) < strlen(".2026"))
			return cell_add(lines->file, word, err);
		if (!sense)
			sense = sense_of(word->text);
		*strays += !word->kind && !*word->name && isalpha((unsigned char)*word->text);
	}
	if (sense || *set || lines->file->field.text ||
	    lines->row.record.count == lines->header.record.count)
		*strays = 0;
	if (note_set(lines, entry, set, err))
		return -EINVAL;
	return sense_note(lines->file, sense ?: SENSE_DENY, err);
}

/* A verdict in a column of its own, or as the word after the entry, or nginx's "ADDRESS 0;". */
static unsigned int sense_of_row(const struct row *row, const char *line)
{
	const char *value = line + strcspn(line, " " DELIMITERS), *end;
	unsigned int sense = 0;

	for_each_cell(cell, &row->record)
		if (!sense && (row->delimiter || cell->column == 2))
			sense = sense_of(cell->text);
	value += strspn(value, " \t");
	end = value + strcspn(value, " " DELIMITERS);
	if (sense || end == value || *end != ';' || !strchr("#", end[1 + strspn(end + 1, " \t")]))
		return sense;
	return word_among(strndupa(value, end - value), "0 \"\" '' no off false") ? SENSE_ALLOW
										  : SENSE_DENY;
}

/* Returns whether the header stands for this row. A short one gets its missing cells, empty. */
static bool name_cells(struct list_lines *lines)
{
	const struct record *header = &lines->header.record;
	struct row *row = &lines->row;
	struct record *record = &row->record;
	bool is_table = row->delimiter || row->cells->kind || lines->file->field.text;
	bool fits = is_table && record->count == header->count &&
		    !row->delimiter == !lines->header.delimiter && lines->header_rank != 1;
	bool headed = fits || (lines->header_rank > 1 && (row->delimiter || record->count == 1));

	record->positional = is_table && !fits;
	for (; headed && record->count < header->count; record->count++)
		row->cells[record->count] = (struct cell){ "", "", record->count + 1 };
	for_each_cell(cell, record) {
		if (headed && !*cell->name && cell->column <= header->count)
			cell->name = header->cells[cell->column - 1].text;
		cell->chosen = field_chooses(&lines->file->field, cell->name, cell->column);
	}
	/* The name of a lone column may be several words. */
	if (record->count == 1 && !headed && lines->file->field.text && lines->title_count) {
		const char *title = lines->titles[lines->title_count - 1];

		title += *title == '"';
		row->cells->chosen |= field_chooses(&lines->file->field,
						    strndupa(title, strcspn(title, "\"")), 1);
	}
	if (row->cells->kind == CELL_MENTION && !strstr(row->cells->text, "://"))
		row->cells->kind = CELL_BROKEN;
	return headed;
}

/* "Too many requests from 192.0.2.1" may be all that a download brought, or a title. */
static int refuse_sentence(struct list_lines *lines, size_t line, struct error *err)
{
	lines->file->line = line;
	return error_set(err, -EINVAL,
			 "the address stands in what looks like a message or a title; to read "
			 "every address, write field: \"*\"");
}

static int read_row(struct list_lines *lines, char *line, struct error *err)
{
	struct listfile *file = lines->file;
	struct row *row = &lines->row;
	int strays = 0, ret = row_split(row, file, line, lines->delimiter, err);
	const struct cell *entry;
	bool headed;

	if (ret || !row->record.count)
		return ret;
	headed = name_cells(lines);
	/* A comma too many moves each address into the next column. */
	for (size_t i = lines->header.record.count;
	     headed && file->field.text && !file->field.is_pattern && i < row->record.count; i++)
		if (row->cells[i].kind == CELL_ENTRY)
			return error_set(err, -EINVAL,
					 "%.48s stands beyond the last column of the header",
					 row->cells[i].text);
	entry = record_first(&row->record);
	if (!entry)
		return read_addressless(lines, line, err);
	if (!file->entries && headed && lines->header_rank > 0 &&
	    is_failed_entry(file, entry->name)) {
		file->line = lines->header_line;
		return error_set(err, -EINVAL,
				 "there is no address in \"%s\"; if it is a column's name, " CHOOSE,
				 entry->name);
	}
	if (!row->delimiter && (!row->cells->kind || (*entry->name && !headed)))
		ret = check_statement(lines, entry, &strays, err);
	else
		ret = sense_note(file, sense_of_row(row, line), err);
	if (!ret && file->entries && !lines->strays != !strays)
		return refuse_sentence(lines, strays ? file->line : lines->stray_line, err);
	lines->strays = strays;
	lines->stray_line = file->line;
	if (row->delimiter)
		lines->delimiter = row->delimiter;
	if (!ret)
		ret = record_read(file, &row->record, entry, err);
	if (!ret)
		ret = listfile_flush(file, err);
	return ret;
}

/* Leaves of "NAME:FIRST-LAST", and of other statements, what the rule should see. */
static char *strip_syntax(char *line)
{
	char *colon = strrchr(line, ':'), *quote = strstr(line, "comment");
	struct cell cell = { "", colon ? colon + 1 : "" };

	if (strchr(cell.text, '-') && *cell.text != ' ')
		cell_classify(&cell);
	if (colon && cell.kind == CELL_ENTRY && !resembles_address(strndupa(line, colon - line)))
		return colon + 1;
	if (quote)
		quote += strlen("comment");
	if (quote && strspn(quote, "= ") == 1 && quote[1] == '"' && strchr(quote + 2, '"'))
		memset(quote + 1, ' ', strchr(quote + 2, '"') - quote);
	if (starts_with(line, "require not ip"))
		memcpy(memset(line, ' ', strcasestr(line, "not") + 3 - line), "deny",
		       sizeof("deny") - 1);
	return line;
}

/* In a table of semicolons, one that leads a whole row ends an empty column. */
static bool is_comment(const struct list_lines *lines, const char *text)
{
	size_t columns = 1;

	if (*text != ';' || lines->delimiter != ';' || !resembles_address(text))
		return *text == '#' || *text == ';' || !strncmp(text, "//", 2);
	for (; *text; text++)
		columns += *text == ';';
	return columns != lines->header.record.count;
}

static int read_line(struct list_lines *lines, char *indent, struct error *err)
{
	char *line = indent + strspn(indent, " \t");
	/* A spreadsheet may quote a comment, and saves an empty row as its separators. */
	char *start = line + strspn(line, "\"");
	int ret = 0;

	if (is_comment(lines, start)) {
		start += strspn(start, "#;/ ");
		if (!lines->file->entries && lines->file->line < MAX_HEADER_LINE &&
		    !row_split(&lines->row, NULL, start, 0, err) && lines->row.delimiter)
			take_header(lines, start, true);
		return 0;
	}
	if (!line[strspn(line, " \"\x1a[]{}\\-" DELIMITERS)] ||
	    starts_with(line, "require all granted") || !strncmp(line, FENCE, strlen(FENCE)))
		return 0;
	if (*line == '<' && !lines->file->entries && lines->header_rank < 2)
		return error_set(err, -EINVAL,
				 "this looks like HTML or other markup, not a list of addresses; "
				 "did a download fail?");
	/* In a table of tabs, an indent is an empty column. */
	if (lines->delimiter || (!starts_with(line, "deny") && !starts_with(line, "allow")))
		return read_row(lines,
				strip_syntax(lines->delimiter == '\t' || strchr(line, '\t') ? indent
											    : line),
				err);
	/* nginx may have several directives on a line. */
	*strchrnul(line, '#') = '\0';
	for (char *tab = line; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	while (!ret && (start = strsep(&line, ";"))) {
		start += strspn(start, " ");
		if (!starts_with(start, "allow all") && !starts_with(start, "allow from all"))
			ret = read_row(lines, start, err);
	}
	return ret;
}

/* After a header, or a line that opens something, a bracket is part of another syntax. */
static bool may_start_json(const struct list_lines *lines)
{
	const char *title = lines->titles[MAX(lines->title_count - 1, 0)];

	return !lines->file->entries && lines->header_rank < 2 &&
	       !(*title && strchr(":{=\\", title[strlen(title) - 1]));
}

int listfile_read_lines(struct listfile *file, struct error *err)
{
	struct list_lines *lines = must(calloc(1, sizeof(*lines)));
	char line[LIST_MAX_LINE_BYTES + 1], *json = NULL;
	int ret = 0;

	lines->file = file;
	while (!ret) {
		if (may_start_json(lines) && (ret = listfile_take_json(file, &json, err)))
			break;
		if ((ret = listfile_next_line(file, line, err)) <= 0)
			break;
		ret = read_line(lines, line, err);
	}
	if (ret > 0)
		ret = listfile_read_json(file, json, ret, err);
	if (!ret && file->entries == 1 && lines->strays > MAX_STRAY_WORDS)
		ret = refuse_sentence(lines, lines->stray_line, err);
	free(json);
	free(lines);
	return ret;
}
