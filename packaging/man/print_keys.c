/* Prints the keys of a policy as part of a man page. It fails on a row that is not complete. */
#include <stdlib.h>

#include "policy/keys/keys.h"

static void print_text(const char *before, const char *text, const char *after)
{
	fputs(before, stdout);
	for (; *text; text++)
		printf("%s%c", *text == '-' ? "\\" : "", *text);
	fputs(after, stdout);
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
static void print_keys(const struct key *keys)
{
	for (const struct key *key = keys; key->name; key++) {
		if (!key->help || !key->read != !key->write ||
		    (!key->read && keys != action_keys)) {
			fprintf(stderr, "the key %s lacks its help, reader or writer\n", key->name);
			exit(EXIT_FAILURE);
		}
		print_text(".TP\n\\fB", key->name, "\\fR");
		print_default(key);
		print_text("\n", key->help, "\n");
		for (size_t i = 1; i < key->words.count; i++)
			print_text(i == 1 ? "Also \\fB" : "\\fB", key->words.first[i],
				   i + 1 < key->words.count ? "\\fR, " : "\\fR.\n");
		if (key->keys && (key->keys != match_keys || keys == limit_keys)) {
			puts(".RS 4");
			print_keys(key->keys);
			puts(".RE");
		}
	}
}

int main(void)
{
	print_keys(policy_root.keys);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
