/* Files of user agents: a name on each line, or a robots.txt that turns each of them away. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistr.h>

#include "base/unpack.h"
#include "base/util.h"
#include "policy/lists/listfile.h"

#define ROBOTS_AGENT "user-agent:"
#define NO_BREAK_SPACE "\xc2\xa0"
/* What a spreadsheet leaves after the only column. */
#define EMPTY_CELLS ",;\t "

/* A name that is part of one of these would hit most people. */
static const char *const browsers[] = {
	"mozilla/5.0 (windows nt 10.0; win64; x64) applewebkit/537.36 (khtml, like gecko) chrome/",
	"mozilla/5.0 (linux; android 10; k) applewebkit/537.36 mobile safari/537.36",
	"mozilla/5.0 (iphone; cpu iphone os like mac os x) applewebkit/605.1.15 version/",
	"mozilla/5.0 (macintosh; intel mac os x) gecko/20100101 firefox/",
};

static bool begins(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static char *trimmed(char *text)
{
	char *end;

	while ((end = strstr(text, NO_BREAK_SPACE)))
		memmove(memset(end, ' ', 1) + 1, end + 2, strlen(end + 2) + 1);
	text += strspn(text, EMPTY_CELLS);
	for (end = text + strlen(text); end > text && strchr(EMPTY_CELLS, end[-1]);)
		*--end = '\0';
	return text;
}

/* Without a comment, a list's dash, quotes, or the backslashes of a list that was made for nginx.
 */
static char *bare_name(char *line)
{
	char *name = trimmed(line), *out;

	for (char *c = name; *c; c++)
		if (*c == '#' && (c == name || isblank((unsigned char)c[-1])))
			c[0] = c[1] = '\0';
	if (begins(name, "- ") || begins(name, "* "))
		name += strlen("- ");
	else if (begins(name, ROBOTS_AGENT))
		name += strlen(ROBOTS_AGENT);
	name = out = trimmed(name);
	if (strlen(name) > 1 && strchr("\"'", *name) && name[strlen(name) - 1] == *name) {
		name[strlen(name) - 1] = '\0';
		name = out = trimmed(name + 1);
	}
	for (const char *c = name; *c; c++)
		if (*c != '\\' || !c[1] || !strchr(" ./-()", c[1]))
			*out++ = *c;
	*out = '\0';
	return name;
}

/* A whole user agent has its commas and semicolons in brackets. */
static bool has_columns(const char *name)
{
	size_t plain = strcspn(name, "(");

	return strcspn(name, ",;|") < plain || strchr(name, '\t') || strchr(name, '"');
}

/* Why it cannot be a name, or NULL. */
static const char *fault_of(const char *name)
{
	if (u8_check((const uint8_t *)name, strlen(name)))
		return "is not UTF-8; save the file as that";
	if (strchr("{[<", *name))
		return "looks like JSON or HTML; write a name on each line";
	if (begins(name, "allow:") || !strcmp(name, "disallow:"))
		return "lets a robot in, so this file is no list of names";
	if (has_columns(name))
		return "has several columns; write one name on each line";
	if (strpbrk(name, "*\\") || *name == '^')
		return "is a pattern; a name is plain text that the user agent contains";
	for (const char *c = name; *c; c++)
		if (iscntrl((unsigned char)*c))
			return "has a control character";
	if (strlen(name) < MIN_AGENT_NAME_BYTES)
		return "is so short that most user agents contain it";
	for (size_t i = 0; i < ARRAY_SIZE(browsers); i++)
		if (strstr(browsers[i], name))
			return "is part of an ordinary browser's user agent; if that is meant, "
			       "write "
			       "it in the policy";
	return NULL;
}

/* Such as a line that is drawn under a title, or a spreadsheet's hint. */
static bool holds_no_name(const char *name)
{
	return !name[strspn(name, "-=_`")] || begins(name, FENCE) || begins(name, "sep=") ||
	       begins(name, "disallow: /") || begins(name, "disallow:/") ||
	       begins(name, "sitemap:") || begins(name, "crawl-delay:");
}

static int read_names(struct listfile *file, struct agent_list *list, size_t *bytes,
		      struct error *err)
{
	char line[LIST_MAX_LINE_BYTES + 2];
	int ret;

	while ((ret = listfile_next_line(file, line, err)) > 0) {
		const char *name;

		line[text_fold(slice_of(line), line).length] = '\0';
		name = bare_name(line);
		if (holds_no_name(name))
			continue;
		if (fault_of(name))
			return error_set(err, -EINVAL, "\"%.64s\" %s", name, fault_of(name));
		*bytes += strlen(name) + 1;
		if (*bytes > MAX_AGENT_NAMES_BYTES)
			return error_set(err, -EFBIG,
					 "the policy's files of user agents hold over %d MiB",
					 MAX_AGENT_NAMES_BYTES >> 20);
		agent_list_add(list, slice_of(name));
		file->entries++;
	}
	if (ret || file->entries)
		return ret;
	file->line = 0;
	return error_set(err, -ENODATA, "the file holds no name");
}

static int read_file(const char *path, struct agent_list *list, size_t *bytes, struct error *err)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC), ret;
	struct listfile *file;

	if (fd < 0)
		return error_system(err, -errno, "%s", path);
	file = must(calloc(1, sizeof(*file)));
	ret = listfile_start(file, fd, err);
	if (!ret)
		ret = read_names(file, list, bytes, err);
	if (ret && file->line)
		error_wrap(err, ret, "%s:%zu", path, file->line);
	else if (ret)
		error_wrap(err, ret, "%s", path);
	unpacker_free(file->unpacker);
	free(file);
	close(fd);
	return ret;
}

int agent_files_read(struct policy *policy, struct error *err)
{
	size_t bytes = 0;
	int ret = 0;

	for (size_t i = 0; !ret && i < policy->agent_list_count; i++) {
		struct agent_list *list = policy->agent_lists[i];

		agent_list_clear(list);
		for (size_t file = 0; !ret && file < list->path_count; file++)
			ret = read_file(list->paths[file], list, &bytes, err);
		agent_list_index(list);
	}
	return ret;
}
