#include "commands/replay/html.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"

static const char head[] =
	"<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
	"<meta name='viewport' content='width=device-width'>\n"
	"<meta http-equiv='Content-Security-Policy' "
	"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<style>\n"
	"body { font: 15px/1.5 sans-serif; color: #222; background: #fff; max-width: 900px;\n"
	"       margin: 2em auto; padding: 0 1em }\n"
	"h1 { font-size: 1.5em } h2 { font-size: 1.15em; margin-top: 1.6em }\n"
	"p { margin: .3em 0; overflow-wrap: anywhere }\n"
	"svg { width: 100%; height: auto; margin-top: 1em }\n"
	"table { border-collapse: collapse }\n"
	"th, td { padding: .25em .7em; border-bottom: 1px solid #ddd; text-align: left }\n"
	".number { text-align: right; font-variant-numeric: tabular-nums }\n"
	"</style>\n";

void page_text(struct page *page, const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		if (strchr("<>&\"'", *c))
			fprintf(page->out, "&#%d;", *c);
		else
			fputc(*c < ' ' && *c != '\n' ? '?' : *c, page->out);
}

void page_element(struct page *page, const char *tag, const char *text)
{
	fprintf(page->out, "<%s>", tag);
	page_text(page, text);
	fprintf(page->out, "</%s>\n", tag);
}

void page_begin(struct page *page, const char *title)
{
	page->out = must(open_memstream(&page->bytes, &page->length));
	fputs(head, page->out);
	page_element(page, "title", title);
	page_element(page, "h1", title);
}

static void put_cell(struct page *page, const char *tag, bool numeric, const char *text)
{
	fprintf(page->out, "<%s%s>", tag, numeric ? " class='number'" : "");
	page_text(page, text);
}

void page_grid(struct page *page, const struct grid *grid)
{
	page_element(page, "h2", grid->title);
	fputs("<table>\n<tr>", page->out);
	for (int i = 0; grid->columns[i].key; i++)
		put_cell(page, "th", grid_is_numeric(grid, i), grid->columns[i].heading.text);
	for (size_t row = 0; row < grid->row_count; row++) {
		fputs("\n<tr>", page->out);
		for (int i = 0; grid->columns[i].key; i++)
			put_cell(page, "td", grid_is_numeric(grid, i),
				 grid_cell(grid, row, i).text);
	}
	fputs("\n</table>\n", page->out);
}

int page_check_path(const char *path, struct error *err)
{
	char *copy = must(strdup(path));
	struct stat old;
	int ret = 0;

	/* A rename would replace a device or a link, not write through it. */
	if (!lstat(path, &old) && !S_ISREG(old.st_mode))
		ret = error_set(err, -EINVAL, "cannot write %s: it is not a regular file", path);
	else if (access(*path ? dirname(copy) : path, W_OK))
		ret = error_system(err, -errno, "cannot write %s", path);
	free(copy);
	return ret;
}

/* Closes @fd. */
static int fill(int fd, const struct page *page)
{
	FILE *file = must(fdopen(fd, "w"));
	mode_t mask = umask(0);
	int ret = 0;

	umask(mask);
	if (fwrite(page->bytes, page->length, 1, file) != 1 || fflush(file) ||
	    fchmod(fd, 0666 & ~mask) || fsync(fd))
		ret = -errno;
	fclose(file);
	return ret;
}

int page_save(struct page *page, const char *path, struct error *err)
{
	char *draft;
	int fd, ret;

	fputs("</html>\n", page->out);
	if (fclose(page->out) || asprintf(&draft, "%s.XXXXXX", path) < 0)
		abort();
	fd = mkstemp(draft);
	ret = fd < 0 ? -errno : fill(fd, page);
	if (!ret && rename(draft, path))
		ret = -errno;
	if (ret && fd >= 0)
		unlink(draft);
	free(draft);
	free(page->bytes);
	return ret ? error_system(err, ret, "cannot write %s", path) : 0;
}
