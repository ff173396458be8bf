/* What the readers of each format do with an entry that they have found. */
#include <ctype.h>
#include <errno.h>

#include "policy/lists/listfile.h"

int listfile_add(struct listfile *file, const struct range *range, struct error *err)
{
	if (++file->entries > MAX_LIST_ENTRIES)
		return error_set(err, -E2BIG, "more than %d entries", MAX_LIST_ENTRIES);
	return file->visit(file->context, range, err);
}

int listfile_add_ends(struct listfile *file, const char *first, const char *last, struct error *err)
{
	struct range range;
	char text[128];

	snprintf(text, sizeof(text), "%.60s-%.60s", first, last);
	return range_parse(text, &range, err) ?: listfile_add(file, &range, err);
}

bool listfile_resembles_address(const char *text)
{
	int dots = 0, colons = 0;

	/* A date has two dots, and a time with its zone three colons. */
	for (const char *c = text; *c; c++) {
		if (*c == '.' && isdigit((unsigned char)c[1]))
			dots++;
		else if (*c == ':' && c[1] == ':')
			return true;
		else if (*c == ':')
			colons++;
		else if (!isxdigit((unsigned char)*c))
			dots = colons = 0;
		if (dots > 2 || colons > 3 || (dots + colons > 1 && c[1] == '/'))
			return true;
	}
	return false;
}
