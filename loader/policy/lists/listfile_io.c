/* A list file's bytes and their bounds, and what goes to its sink. */
#include <errno.h>
#include <string.h>

#include "base/json_scan.h"
#include "base/unpack.h"
#include "base/util.h"
#include "policy/lists/listfile.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void refill(struct listfile *file)
{
	file->length = unpacker_read(file->unpacker, file->buffer, sizeof(file->buffer));
	file->next = 0;
	file->bytes += MAX(file->length, 0);
	if (file->bytes > LIST_MAX_BYTES)
		file->length = -EFBIG;
}

static int peek(struct listfile *file)
{
	if (file->next == file->length && file->length)
		refill(file);
	return file->length > 0 ? (unsigned char)file->buffer[file->next] : EOF;
}

static int check_stream(struct listfile *file, struct error *err)
{
	if (file->length >= 0)
		return 0;
	file->line = 0;
	if (file->length == -EFBIG)
		return error_set(err, -EFBIG, "a list may be at most %d MiB", LIST_MAX_BYTES >> 20);
	return error_set(err, -EIO, "%s", unpack_error_words((int)file->length));
}

/* Unpacking is far quicker than parsing, so a bomb is measured first, unless it is in a pipe. */
int listfile_start(struct listfile *file, int fd, struct error *err)
{
	off_t start = lseek(fd, 0, SEEK_CUR);

	file->unpacker = unpacker_new(fd);
	refill(file);
	if (start < 0 || !unpacker_is_gzip(file->unpacker))
		return 0;
	while (file->length > 0)
		refill(file);
	if (file->length)
		return check_stream(file, err);
	unpacker_free(file->unpacker);
	lseek(fd, start, SEEK_SET);
	file->unpacker = unpacker_new(fd);
	file->bytes = 0;
	refill(file);
	return 0;
}

int listfile_take_json(struct listfile *file, char **text, struct error *err)
{
	char start[64] = "", *c = start;
	int ret, taken = 0;

	if (peek(file) != EOF)
		memcpy(start, file->buffer + file->next,
		       MIN((ssize_t)sizeof(start) - 1, file->length - file->next));
	if (!strncmp(c, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		c += strlen(BYTE_ORDER_MARK);
	c += strspn(c, " \t");
	/* "[2001:db8::1]" is an entry. */
	if (*c != '{' && (*c != '[' || c[1 + strspn(c + 1, "0123456789abcdefABCDEF")] == ':'))
		return 0;
	file->line++;
	*text = must(malloc(LIST_MAX_JSON_BYTES + JSON_SCAN_PADDING));
	for (file->next += c - start; peek(file) != EOF; file->next = file->length) {
		if (taken + file->length - file->next > LIST_MAX_JSON_BYTES)
			return error_set(
				err, -EFBIG,
				"a list in JSON may be at most %d MiB; write an address a line",
				LIST_MAX_JSON_BYTES >> 20);
		memcpy(*text + taken, file->buffer + file->next, file->length - file->next);
		taken += file->length - file->next;
	}
	memset(*text + taken, 0, JSON_SCAN_PADDING);
	ret = check_stream(file, err);
	return ret ? ret : taken;
}

int listfile_next_line(struct listfile *file, char line[LIST_MAX_LINE_BYTES + 1], struct error *err)
{
	size_t len = 0;
	int c;

	if (++file->line > LIST_MAX_LINES)
		return error_set(err, -EFBIG, "more than %d lines", LIST_MAX_LINES);
	for (; (c = peek(file)) != EOF && c != '\n' && c != '\r'; file->next++) {
		if (!c)
			return error_set(err, -EILSEQ,
					 "not plain text or gzip; unpack it, or save it as UTF-8");
		if (len == LIST_MAX_LINE_BYTES)
			return error_set(err, -EFBIG, "the line is longer than %d bytes",
					 LIST_MAX_LINE_BYTES);
		line[len++] = (char)c;
		/* Files that were joined with cat have one on later lines too. */
		if (len == strlen(BYTE_ORDER_MARK) && !memcmp(line, BYTE_ORDER_MARK, len))
			len = 0;
	}
	line[len] = '\0';
	if (c == EOF)
		return check_stream(file, err) ?: len > 0;
	file->next++;
	if (c == '\r' && peek(file) == '\n')
		file->next++;
	return 1;
}

int listfile_flush(struct listfile *file, struct error *err)
{
	int ret = 0;

	for (size_t i = 0; !ret && i < file->found.count; i++)
		ret = file->sink->add(file->sink->context, &file->found.items[i], err);
	file->found.count = 0;
	return ret;
}
