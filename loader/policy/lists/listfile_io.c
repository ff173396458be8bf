/* A list file's bytes and their bounds, and what goes to its sink. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "policy/lists/listfile.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

int listfile_check_stream(struct listfile *file, struct error *err)
{
	int code;

	gzerror(file->stream, &code);
	if (code == Z_OK)
		return 0;
	file->line = 0;
	if (code == Z_ERRNO)
		return error_set(err, -EIO, "%s", error_words(-errno));
	return error_set(err, -EIO, "the gzip data is %s; did a download fail?",
			 code == Z_BUF_ERROR ? "cut short" : "damaged");
}

static int too_large(struct error *err)
{
	return error_set(err, -EFBIG, "a list may be at most %d MiB", LIST_MAX_BYTES >> 20);
}

/* Unpacking is far quicker than parsing, so a bomb is measured first, unless it is in a pipe. */
int listfile_measure(struct listfile *file, int fd, struct error *err)
{
	int ret;

	if (lseek(fd, 0, SEEK_CUR) < 0 || gzdirect(file->stream))
		return 0;
	gzseek(file->stream, LIST_MAX_BYTES, SEEK_SET);
	ret = gzgetc(file->stream) == EOF ? listfile_check_stream(file, err) : too_large(err);
	gzrewind(file->stream);
	return ret;
}

/* Reads on after an opening bracket, as far as it takes to tell JSON from "[2001:db8::1]". */
static bool starts_json(struct listfile *file, char *line, size_t *len)
{
	int c;

	while ((c = gzgetc(file->stream)) != EOF && isxdigit(c) && *len < sizeof("[2001"))
		line[(*len)++] = (char)c;
	line[*len] = '\0';
	if (c != EOF)
		gzungetc(c, file->stream);
	return *line == '{' || c != ':';
}

int listfile_next_line(struct listfile *file, char line[LIST_MAX_LINE_BYTES + 1], struct error *err)
{
	size_t len = 0, bytes = 0;
	int c;

	if (++file->line > LIST_MAX_LINES)
		return error_set(err, -EFBIG, "more than %d lines", LIST_MAX_LINES);
	while ((c = gzgetc(file->stream)) != EOF && c != '\n' && c != '\r') {
		if (!c)
			return error_set(err, -EILSEQ,
					 "not plain text or gzip; unpack it, or save it as UTF-8");
		if (++bytes > LIST_MAX_LINE_BYTES || len == LIST_MAX_LINE_BYTES)
			return error_set(err, -EFBIG, "the line is longer than %d bytes",
					 LIST_MAX_LINE_BYTES);
		if (len || !isblank(c))
			line[len++] = (char)c;
		if (len == 1 && !file->entries && strchr("{[", c) && starts_json(file, line, &len))
			return NEXT_JSON;
		/* Files that were joined with cat have one on later lines too. */
		if (len == strlen(BYTE_ORDER_MARK) && !memcmp(line, BYTE_ORDER_MARK, len))
			len = 0;
	}
	line[len] = '\0';
	file->bytes += bytes + 1;
	if (file->bytes > LIST_MAX_BYTES)
		return too_large(err);
	if (c == '\r' && (c = gzgetc(file->stream)) != '\n' && c != EOF)
		gzungetc(c, file->stream);
	if (c != EOF)
		return NEXT_LINE;
	return listfile_check_stream(file, err) ?: len ? NEXT_LINE : NEXT_END;
}

int listfile_flush(struct listfile *file, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < file->found.count; i++)
		ret = file->sink->add(file->sink->context, &file->found.items[i], err);
	file->found.count = 0;
	return ret;
}

void listfile_warn(struct listfile *file, bool *once, const char *text)
{
	struct error note;

	if (*once)
		return;
	*once = true;
	error_write(&note, text, "warning: %s:%zu", file->name, file->line);
	file->sink->note(file->sink->context, note.text);
}
