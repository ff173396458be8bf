/* Cuts a line of a list into cells: columns through libcsv, and words within them. */
#include "policy/lists/listfile_cells.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/util.h"

#define PADDING " \"'"
#define EN_DASH "\xe2\x80\x93"
#define NO_BREAK_SPACE "\xc2\xa0"

static void add_cell(struct row *row, const char *name, const char *text, bool starts)
{
	struct cell *cell = &row->cells[row->count++];

	*cell = (struct cell){ name, text, row->columns, starts };
	cell_classify(cell);
}

/* Makes one cell of the last three, if they are as in "192.0.2.1 to 192.0.2.9". */
static void join_ends(struct row *row)
{
	struct cell *first = &row->cells[row->count - 3], *last = first + 2;
	char *end = strchr(first->text, '\0');

	if (!first->bare || first[1].starts || last->starts || *last->name ||
	    !word_among(first[1].text, "- to " EN_DASH) ||
	    !(isdigit((unsigned char)*last->text) || last->kind))
		return;
	*end = '-';
	memmove(end + 1, last->text, strlen(last->text) + 1);
	cell_classify(first);
	row->count -= 2;
}

static void add_words(struct row *row, char *text)
{
	bool starts = true, listed = false;

	while (*(text += strspn(text, PADDING DELIMITERS))) {
		char *end =
			text + strcspn(text, listed ? PADDING DELIMITERS "#" : PADDING DELIMITERS);
		char *hash = memchr(text, '#', end - text), *equals = memchr(text, '=', end - text);
		char *next;
		bool parted;

		if (listed && (*text == '#' || !strncmp(text, "//", 2)))
			return;
		if (hash > text)
			end = hash;
		next = end + strspn(end, PADDING DELIMITERS);
		parted = end + strspn(end, PADDING) < next;
		if (*end == '#')
			next += strlen(next);
		*end = '\0';
		if (equals && equals > text && equals < end && isalpha((unsigned char)*text) &&
		    !memchr(text, '/', equals - text)) {
			*equals = '\0';
			add_cell(row, text, equals + 1, starts);
		} else {
			add_cell(row, "", text, starts);
		}
		listed |= row->cells[row->count - 1].kind != CELL_TEXT;
		row->statement |= row->columns == 1 && !starts && listed && !row->cells->kind;
		if (row->count > 2)
			join_ends(row);
		starts = parted;
		text = next;
	}
}

/* The first column may be a whole statement. Later ones are prose, unless an address leads. */
static void add_column(void *data, size_t len, void *context)
{
	struct row *row = context;
	char *text = memcpy(row->text + row->used, data ?: "", len);
	size_t count = row->count;

	row->used += len + 1;
	row->columns++;
	text[len] = '\0';
	for (char *c = text; (c = strchr(c, '\n'));)
		*c = ' ';
	text += strspn(text, PADDING);
	if (row->columns == 1 || row->statement ||
	    resembles_address(strndupa(text, strcspn(text, PADDING))))
		add_words(row, text);
	else if (*text)
		add_cell(row, "", text, true);
	row->filled += row->count > count;
}

static void end_row(int terminator, void *context)
{
	((struct row *)context)->ended = true;
}

/* Cuts off a comment that follows an entry, and returns the first delimiter outside quotes. */
static char find_delimiter(char *line, char usual)
{
	bool quoted = false;
	char found = 0;

	for (char *c = line; *(c += strcspn(c, "\"#" DELIMITERS)); c++) {
		char mark = *c;

		quoted ^= mark == '"';
		if (quoted || mark == '"')
			continue;
		/* A semicolon after a space starts a comment; one that touches a value ends a
		 * column. */
		if (!found && (mark == '#' || (mark == ';' && c > line && c[-1] == ' '))) {
			*c = '\0';
			if (resembles_address(line))
				return 0;
			*c = mark;
		}
		if (mark == usual)
			return mark;
		if (mark != '#' && !found)
			found = mark;
	}
	return found ?: quoted && *line == '"' ? usual : 0;
}

static void restart(struct row *row)
{
	row->count = row->used = row->columns = row->filled = 0;
	row->ended = row->statement = false;
}

static bool feed(struct row *row, const char *line)
{
	size_t len = strlen(line);

	return csv_parse(&row->csv, line, len, add_column, end_row, row) == len &&
	       csv_parse(&row->csv, "\n", 1, add_column, end_row, row) == 1;
}

/* A quoted cell may go on over several lines. */
static int feed_more(struct row *row, struct listfile *file, size_t bytes, struct error *err)
{
	char line[LIST_MAX_LINE_BYTES + 1];
	size_t start = file->line;

	while (!row->ended) {
		int ret = listfile_next_line(file, line, err);

		if (ret < 0)
			return ret;
		file->line -= ret == NEXT_JSON; /* only a bracket, and its line goes on */
		bytes += strlen(line) + 1;
		if (ret == NEXT_END || bytes > LIST_MAX_LINE_BYTES || !feed(row, line)) {
			file->line = start;
			return error_set(err, -EINVAL,
					 "a quoted cell does not end within %d bytes; was the file "
					 "cut short?",
					 LIST_MAX_LINE_BYTES);
		}
	}
	return 0;
}

static void start_csv(struct row *row, char quote)
{
	csv_fini(&row->csv, NULL, NULL, NULL);
	csv_set_opts(&row->csv, quote ? CSV_STRICT : 0);
	csv_set_quote(&row->csv, quote);
	csv_set_delim(&row->csv, row->delimiter);
	restart(row);
}

static int is_space(unsigned char c)
{
	return c == ' ';
}

int row_split(struct row *row, struct listfile *file, char *line, char usual, struct error *err)
{
	/* These come along when a list is copied from a web page. */
	for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));)
		memset(space, ' ', strlen(NO_BREAK_SPACE));
	row->delimiter = find_delimiter(line, usual);
	if (!row->delimiter) {
		restart(row);
		add_column(line, strlen(line), row);
		for (size_t i = 0; i < row->count; i++)
			row->cells[i].column = i + 1;
		return 0;
	}
	csv_set_space_func(&row->csv, is_space);
	start_csv(row, '"');
	if (feed(row, line) && (row->ended || file))
		return row->ended ? 0 : feed_more(row, file, strlen(line), err);
	/* Its quotes are not those of CSV, so they are only text. */
	start_csv(row, 0);
	feed(row, line);
	return 0;
}
