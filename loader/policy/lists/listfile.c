/* One list file, packed or not: its bytes, its bounds, and what is said of it. */
#include "policy/lists/listfile.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/util.h"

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
		if (++bytes > LIST_MAX_LINE_BYTES)
			return error_set(err, -EFBIG, "the line is longer than %d bytes",
					 LIST_MAX_LINE_BYTES);
		if (!len && !file->entries && (c == '{' || c == '[')) {
			gzungetc(c, file->stream);
			return NEXT_JSON;
		}
		if (len || !isblank(c))
			line[len++] = (char)c;
		/* Files that were joined with cat have one on later lines too. */
		if (len == strlen(BYTE_ORDER_MARK) && !memcmp(line, BYTE_ORDER_MARK, len))
			len = 0;
	}
	line[len] = '\0';
	file->bytes += bytes + 1;
	if (file->bytes > LIST_MAX_BYTES)
		return error_set(err, -EFBIG, "a list may be at most %d MiB", LIST_MAX_BYTES >> 20);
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

static int settle(struct listfile *file, const struct doubt *doubt, struct error *err)
{
	if (doubt->votes <= 0)
		return 0;
	file->line = doubt->line;
	*err = doubt->err;
	return -EINVAL;
}

int list_read(const char *path, const char *field, const struct list_sink *sink, struct error *err)
{
	bool piped = !strcmp(path, "-");
	struct listfile file = { NULL, piped ? "standard input" : path, field, sink };
	int fd = piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
	int ret;

	if (fd < 0)
		return error_system(err, -errno, "%s", file.name);
	file.stream = must(gzdopen(fd, "r"));
	ret = listfile_read_lines(&file, err)
		      ?: settle(&file, &file.length, err) ?: settle(&file, &file.ends, err);
	gzclose(file.stream);
	free(file.found.items);
	if (ret && file.line)
		return error_wrap(err, ret, "%s:%zu", file.name, file.line);
	if (ret)
		return error_wrap(err, ret, "%s", file.name);
	if (!file.entries && field)
		return error_set(err, -ENODATA,
				 "%s: the list holds no address in a field \"%.64s\"", file.name,
				 field);
	if (!file.entries)
		return error_set(err, -ENODATA, "%s: the list holds no address", file.name);
	return 0;
}
