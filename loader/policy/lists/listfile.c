/* One list file: its lines, its title, and which format it is in. */
#include "policy/lists/listfile.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_TITLE_LINES 5

enum next {
	NEXT_END,
	NEXT_LINE,
	NEXT_JSON
};

/* Leaves out the indent and the line's end, which is LF, CRLF or CR. Returns an enum next. */
static int next_line(struct listfile *file, char line[LIST_MAX_LINE_BYTES + 1], struct error *err)
{
	size_t len = 0, bytes = 0;
	int c;

	if (++file->line > LIST_MAX_LINES)
		return error_set(err, -EFBIG, "more than %d lines", LIST_MAX_LINES);
	while ((c = getc_unlocked(file->stream)) != EOF && c != '\n' && c != '\r') {
		if (!c)
			return error_set(err, -EILSEQ,
					 "not plain text; unpack it, or save it as UTF-8");
		if (++bytes > LIST_MAX_LINE_BYTES)
			return error_set(err, -EFBIG, "the line is longer than %d bytes",
					 LIST_MAX_LINE_BYTES);
		if (!len && !file->entries && (c == '{' || c == '[')) {
			ungetc(c, file->stream);
			return NEXT_JSON;
		}
		if (!len && !file->entries && c == '<')
			return error_set(err, -EINVAL,
					 "this looks like HTML, not a list of addresses; "
					 "did a download fail?");
		if (len || !isblank(c))
			line[len++] = (char)c;
		/* Files that were joined with cat have one on later lines too. */
		if (len == strlen(BYTE_ORDER_MARK) && !memcmp(line, BYTE_ORDER_MARK, len))
			len = 0;
	}
	line[len] = '\0';
	if (c == '\r' && (c = getc_unlocked(file->stream)) != '\n')
		ungetc(c, file->stream);
	if (ferror_unlocked(file->stream)) {
		file->line = 0;
		return error_set(err, -EIO, "%s", error_words(-errno));
	}
	return c == EOF && !len ? NEXT_END : NEXT_LINE;
}

/* A spreadsheet saves an empty row as its separators, and may quote a comment. */
static bool says_nothing(const char *line)
{
	const char *text = line + strspn(line, "\"");

	return *text == '#' || *text == ';' || !strncmp(text, "//", 2) ||
	       !line[strspn(line, " \t,;|\"\x1a")];
}

/* Words for the reader, as opposed to a first entry that is mistyped or is a host's name. */
static bool is_title(const char *line)
{
	size_t word = strcspn(line, " \t,;|");
	const char *dot = memchr(line, '.', word);

	if (listfile_resembles_address(line) || !strncasecmp(line, "deny all", strlen("deny all")))
		return false;
	return !(dot && isalnum((unsigned char)dot[1])) && strspn(line, "0123456789:/") < word;
}

static int read_lines(struct listfile *file, struct error *err)
{
	char line[LIST_MAX_LINE_BYTES + 1];
	int titles = 0;

	for (;;) {
		int ret = next_line(file, line, err);

		if (ret == NEXT_JSON)
			return listfile_read_json(file, err);
		if (ret != NEXT_LINE)
			return ret;
		if (says_nothing(line))
			continue;
		if (!file->entries && is_title(line) && ++titles <= MAX_TITLE_LINES)
			continue;
		ret = listfile_read_line(file, line, err);
		if (ret)
			return ret;
	}
}

int list_read(const char *path, list_visitor *visit, void *context, struct error *err)
{
	bool piped = !strcmp(path, "-");
	const char *name = piped ? "standard input" : path;
	struct listfile file = {
		.stream = piped ? stdin : fopen(path, "re"),
		.visit = visit,
		.context = context,
	};
	int ret;

	if (!file.stream)
		return error_system(err, -errno, "%s", name);
	ret = read_lines(&file, err);
	if (!piped)
		fclose(file.stream);
	if (ret && file.line)
		return error_wrap(err, ret, "%s:%zu", name, file.line);
	if (ret)
		return error_wrap(err, ret, "%s", name);
	if (!file.entries)
		return error_set(err, -ENODATA, "%s: the list holds no address", name);
	return 0;
}
