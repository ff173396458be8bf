#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "commands/replay/replay_output.h"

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
	"svg.narrow { display: none }\n"
	"@media (max-width: 600px) {\n"
	"  svg.wide { display: none } svg.narrow { display: inline }\n"
	"  table { font-size: .85em; display: block; overflow-x: auto }\n"
	"}\n"
	"table { border-collapse: collapse }\n"
	"th, td { padding: .25em .7em; border-bottom: 1px solid #ddd; text-align: left }\n"
	".number { text-align: right; font-variant-numeric: tabular-nums }\n"
	"</style>\n";

void html_text(struct html *html, const char *text)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++)
		if (strchr("<>&\"'", *c))
			fprintf(html->out, "&#%d;", *c);
		else
			fputc(*c < ' ' && *c != '\n' ? '?' : *c, html->out);
}

void html_element(struct html *html, const char *tag, const char *text)
{
	fprintf(html->out, "<%s>", tag);
	html_text(html, text);
	fprintf(html->out, "</%s>\n", tag);
}

void html_begin(struct html *html, const char *title)
{
	html->out = must(open_memstream(&html->bytes, &html->length));
	fputs(head, html->out);
	html_element(html, "title", title);
	html_element(html, "h1", title);
}

static void put_cell(struct html *html, const char *tag, bool numeric, const char *text)
{
	fprintf(html->out, "<%s%s>", tag, numeric ? " class='number'" : "");
	html_text(html, text);
}

void html_table(struct html *html, const struct table *table)
{
	html_element(html, "h2", table->title);
	fputs("<table>\n<tr>", html->out);
	for (int i = 0; table->columns[i].key; i++)
		put_cell(html, "th", table_is_numeric(table, i), table->columns[i].heading.text);
	for (size_t row = 0; row < table->row_count; row++) {
		fputs("\n<tr>", html->out);
		for (int i = 0; table->columns[i].key; i++)
			put_cell(html, "td", table_is_numeric(table, i),
				 table_cell(table, row, i).text);
	}
	fputs("\n</table>\n", html->out);
}

int html_check_path(const char *path, struct error *err)
{
	char *copy = must(strdup(path));
	struct stat old;
	int ret = 0;

	/* A rename would replace a device or an interface, not write through it. */
	if (!lstat(path, &old) && !S_ISREG(old.st_mode))
		ret = error_set(err, -EINVAL, "cannot write %s: it is not a regular file", path);
	else if (access(*path ? dirname(copy) : path, W_OK))
		ret = error_system(err, -errno, "cannot write %s", path);
	free(copy);
	return ret;
}

/* Closes @fd. */
static int fill(int fd, const struct html *html)
{
	FILE *file = must(fdopen(fd, "w"));
	mode_t mask = umask(0);
	int ret = 0;

	umask(mask);
	if (fwrite(html->bytes, html->length, 1, file) != 1 || fflush(file) ||
	    fchmod(fd, 0666 & ~mask) || fsync(fd))
		ret = -errno;
	fclose(file);
	return ret;
}

int html_save(struct html *html, const char *path, struct error *err)
{
	char *draft;
	int fd, ret;

	fputs("</html>\n", html->out);
	if (fclose(html->out) || asprintf(&draft, "%s.XXXXXX", path) < 0)
		out_of_memory();
	fd = mkstemp(draft);
	ret = fd < 0 ? -errno : fill(fd, html);
	if (!ret && rename(draft, path))
		ret = -errno;
	if (ret && fd >= 0)
		unlink(draft);
	free(draft);
	free(html->bytes);
	return ret ? error_system(err, ret, "cannot write %s", path) : 0;
}
