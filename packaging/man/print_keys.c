/* Prints the keys of a policy as scdoc, for its man page. It fails on an incomplete row. */
#include <stdlib.h>
#include <string.h>

#include "policy/keys/keys.h"

static void print_text(const char *before, const char *text, const char *after)
{
	fputs(before, stdout);
	/* At the start of a line, these would begin a list, a table, a heading or a comment. */
	if (*text && strchr("-.[]|#;`", *text))
		putchar('\\');
	for (; *text; text++)
		printf("%s%c", strchr("*_\\", *text) ? "\\" : "", *text);
	fputs(after, stdout);
}

static void start_line(int depth)
{
	putchar('\n');
	while (depth--)
		putchar('\t');
}

static void print_default(const struct key *key)
{
	if (key->required)
		fputs(" (required)", stdout);
	else if (key->words.count)
		print_text(" (", key->words.first[0], ")");
	else if (key->read == key_read_boolean)
		fputs(" (false)", stdout);
	else if (key->preset && key->read == key_read_duration)
		printf(" (%s)", duration_format(key->preset).text);
	else if (key->preset)
		printf(" (%llu)", key->preset);
}

/* NOLINTNEXTLINE(misc-no-recursion): the tables are a few levels deep. */
static void print_keys(const struct key *keys, int depth)
{
	for (const struct key *key = keys; key->name; key++) {
		if (!key->help || !key->read != !key->write ||
		    (!key->read && keys != action_keys)) {
			fprintf(stderr, "the key %s lacks its help, reader or writer\n", key->name);
			exit(EXIT_FAILURE);
		}
		start_line(depth);
		print_text("*", key->name, "*");
		print_default(key);
		start_line(depth + 1);
		print_text("", key->help, "");
		for (size_t i = 1; i < key->words.count; i++)
			print_text(i == 1 ? " Also *" : " *", key->words.first[i],
				   i + 1 < key->words.count ? "*," : "*.");
		putchar('\n');
		if (key->keys && (key->keys != match_keys || keys == limit_keys))
			print_keys(key->keys, depth + 1);
	}
}

int main(void)
{
	print_keys(policy_root.keys, 0);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
