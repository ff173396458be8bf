/* One line of a list: an entry with its columns, or nginx directives. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/lists/listfile.h"

#define SEPARATORS ",;|\t"
#define PADDING " \"'"
#define EN_DASH "\xe2\x80\x93"
#define NO_BREAK_SPACE "\xc2\xa0"

struct column {
	const char *text; /* empty beyond the last */
	bool separated;	  /* from the next by more than spaces */
};

static struct column next_column(char **rest)
{
	char *text = *rest + strspn(*rest, PADDING);
	char *end = text + strcspn(text, PADDING SEPARATORS "#");
	char *next = end + strspn(end, PADDING SEPARATORS);
	char *separator = end + strspn(end, PADDING);
	struct column column = { text, separator < next };

	/* A semicolon after a space starts a comment; one that touches a value ends a column. */
	if (*next == '#' || (*separator == ';' && separator > end && separator[-1] == ' '))
		next += strlen(next);
	*rest = next;
	*end = '\0';
	return column;
}

/* A length that has lost its last digit takes in much of the Internet. */
static int entry_parse(const char *text, struct range *range, struct error *err)
{
	const char *slash = strchr(text, '/');
	int ret = range_parse(text, range, err);
	struct range host;
	char address[64];

	if (ret || !slash || strtoul(slash + 1, NULL, 10) > (range->ipv6 ? 128 : 32) / 10)
		return ret;
	snprintf(address, sizeof(address), "%.*s", (int)(slash - text), text);
	if (range_parse(address, &host, err) || !address_compare(host.first, range->first))
		return 0;
	return error_set(err, -EINVAL,
			 "\"%.64s\" has bits set far beyond its length; was the file cut short?",
			 text);
}

static bool is_entry(const char *text, struct range *range)
{
	struct error unused;

	return strpbrk(text, ".:") && !range_parse(text, range, &unused);
}

static bool covers(const struct range *outer, const struct range *inner)
{
	return outer->ipv6 == inner->ipv6 && address_compare(outer->first, inner->first) <= 0 &&
	       address_compare(inner->last, outer->last) <= 0;
}

/* Read as a range, an address and its netmask would take in most of the Internet. */
static bool is_netmask(const struct range *first, const char *last)
{
	return !strncmp(last, "255.", strlen("255.")) && first->first.high >> 56 < 224;
}

static bool joins_ends(const char *text)
{
	return !strcmp(text, "-") || !strcmp(text, EN_DASH) || !strcasecmp(text, "to");
}

static int crowded(const char *text, struct error *err)
{
	return error_set(err, -EINVAL,
			 "\"%.64s\" follows another address; write one entry a line, and a range "
			 "as FIRST-LAST",
			 text);
}

static int read_columns(struct listfile *file, char *rest, struct error *err)
{
	struct column first = next_column(&rest), second = next_column(&rest);
	struct column third = next_column(&rest);
	struct range range, other;
	int ret = entry_parse(first.text, &range, err);

	if (ret && !listfile_resembles_address(first.text))
		return error_set(err, ret, "a line must start with an address, not \"%.64s\"",
				 first.text);
	if (ret)
		return ret;
	if (!first.separated && joins_ends(second.text) &&
	    (isdigit((unsigned char)*third.text) || listfile_resembles_address(third.text)))
		return listfile_add_ends(file, first.text, third.text, err);
	if (*second.text == '/' && isdigit((unsigned char)second.text[1]))
		return error_set(err, -EINVAL, "\"%.64s\" must touch its address", second.text);
	/*
	 * The second column may be a name or a URL that holds an address, or may repeat the
	 * first.
	 */
	if (!listfile_resembles_address(second.text) ||
	    second.text[strspn(second.text, ADDRESS_CHARACTERS)] ||
	    (is_entry(second.text, &other) && covers(&range, &other)))
		return listfile_add(file, &range, err);

	if (is_netmask(&range, second.text))
		return error_set(err, -EINVAL,
				 "\"%.64s\" looks like a netmask; write a prefix length, as in /24",
				 second.text);
	if (!first.separated || strpbrk(first.text, "/-") || strpbrk(second.text, "/-"))
		return crowded(second.text, err);
	if (is_entry(third.text, &other) && !strpbrk(third.text, "/-"))
		return crowded(third.text, err);
	return listfile_add_ends(file, first.text, second.text, err);
}

/* What follows @word at the start of @text, or NULL. */
static char *after_word(char *text, const char *word)
{
	size_t len = strlen(word);

	return !strncasecmp(text, word, len) && isblank((unsigned char)text[len]) ? text + len
										  : NULL;
}

static int read_directive(struct listfile *file, char *text, struct error *err)
{
	char *deny = after_word(text, "deny"), *rest = deny ?: after_word(text, "allow");
	struct column value, extra;
	struct range range;

	if (!rest)
		return error_set(err, -EINVAL, "\"%.64s\" is not a deny directive", text);
	rest += strspn(rest, " \t");
	value = next_column(&rest);
	extra = next_column(&rest);
	/* The usual last line, which takes nothing from the list. */
	if (!deny && !strcasecmp(value.text, "all"))
		return 0;
	if (!deny)
		return error_set(err, -EINVAL,
				 "a list cannot hold an exception; put \"%.64s\" in another group",
				 value.text);
	if (*extra.text)
		return error_set(err, -EINVAL, "deny takes one address, and then \";\"");
	return entry_parse(value.text, &range, err) ?: listfile_add(file, &range, err);
}

static int read_directives(struct listfile *file, char *rest, struct error *err)
{
	int ret = 0;

	*strchrnul(rest, '#') = '\0';
	while (!ret && rest) {
		char *text = strsep(&rest, ";");

		text += strspn(text, " \t");
		if (*text)
			ret = read_directive(file, text, err);
	}
	return ret;
}

int listfile_read_line(struct listfile *file, char *line, struct error *err)
{
	/* These come along when a list is copied from a web page. */
	for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));)
		memset(space, ' ', strlen(NO_BREAK_SPACE));
	if (after_word(line, "deny") || after_word(line, "allow"))
		return read_directives(file, line, err);
	return read_columns(file, line, err);
}
