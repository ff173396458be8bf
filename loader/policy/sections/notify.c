/* The sections `notify` and `attacks`. */
#include <ctype.h>
#include <string.h>

#include "base/util.h"
#include "policy/keys/keys.h"

#define IN_NOTIFY(member) MEMBER(struct notify_section, member)
#define DEFAULT_TIMEOUT_MS 30000
/* Less than a job of the service may take. */
#define MAX_TIMEOUT_MS 60000
/* Attacks are looked for once a second. */
#define LEAST_QUIET_MS 2000
#define MAX_QUIET_MS 3600000

static int read_program(const struct field *field, const struct node *node, struct error *err)
{
	const char *name = node->text;

	if (strchr(name, ' ') && (node->key || *name != '/'))
		return node_error(node, err,
				  "no shell splits the command, so write it as a list: "
				  "[PROGRAM, ARGUMENT, ...]");
	if (strchr(name, '/'))
		return key_read_path(field, node, err);
	if (!*name || strlen(name) > NAME_MAX)
		return node_error(node, err, "expected the name or the path of a program");
	memcpy(field->value, name, strlen(name) + 1);
	return 0;
}

static int read_word(const struct field *field, const struct node *node, struct error *err)
{
	struct notify_section *section = field->object;
	size_t size = strlen(node->text) + 1;

	if (!section->program[0])
		return read_program(field, node, err);
	if (section->argument_count == MAX_NOTIFY_ARGUMENTS ||
	    size > sizeof(section->arguments) - section->argument_bytes)
		return node_error(node, err,
				  "a command has at most %d arguments, of %zu bytes in all",
				  MAX_NOTIFY_ARGUMENTS, sizeof(section->arguments));
	memcpy(section->arguments + section->argument_bytes, node->text, size);
	section->argument_bytes += size;
	section->argument_count++;
	return 0;
}

static void write_command(const struct field *field, struct writer *out)
{
	const struct notify_section *section = field->object;
	const char *word = section->arguments;

	if (section->program[0])
		write_item(out, field->key->name, section->program);
	for (int i = 0; i < section->argument_count; i++, word += strlen(word) + 1)
		write_item(out, field->key->name, word);
}

static int read_user(const struct field *field, const struct node *node, struct error *err)
{
	size_t length = strlen(node->text);
	bool is_name = length && length < field->key->size;

	for (const char *c = node->text; *c; c++)
		is_name &= isalnum((unsigned char)*c) || strchr("_-.@$", *c);
	if (!is_name || strspn(node->text, "0123456789") == length)
		return node_error(node, err, "expected the name of a user");
	if (!strcmp(node->text, "root"))
		return node_error(node, err,
				  "the command cannot run as root, since it reads text from the "
				  "network; make it a user of its own");
	memcpy(field->value, node->text, length + 1);
	return 0;
}

static int read_bit_rate(const struct field *field, const struct node *node, struct error *err)
{
	struct rate *rate = field->value;
	bool is_size = false;
	int ret = node_blame(node, rate_parse(node->text, rate, &is_size, err), err);

	if (!ret && (!is_size || !rate->amount))
		return node_error(node, err, "expected a bit rate, such as 1Gbit/s");
	return ret;
}

static void write_bit_rate(const struct field *field, struct writer *out)
{
	const struct rate *rate = field->value;

	if (rate->amount)
		write_plain(out, field->key->name, rate_format(*rate, true).text);
}

const struct key notify_keys[] = {
	{ "command", IN_NOTIFY(program), read_word, write_command, .items = ITEMS_SOME,
	  .required = true },
	{ "user", IN_NOTIFY(user), read_user, key_write_text },
	{ "timeout", IN_NOTIFY(timeout_ms), DURATION_IN(1, MAX_TIMEOUT_MS),
	  .preset = DEFAULT_TIMEOUT_MS },
	{ "again-above", IN_NOTIFY(again_above), read_bit_rate, write_bit_rate },
	{},
};

const struct key attacks_keys[] = {
	{ "quiet", MEMBER(struct attacks_section, quiet_ms),
	  DURATION_IN(LEAST_QUIET_MS, MAX_QUIET_MS) },
	{},
};
