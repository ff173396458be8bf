#include <ctype.h>
#include <string.h>

#include "base/did_you_mean.h"
#include "base/units.h"
#include "base/util.h"
#include "policy/yaml/yaml.h"

void writer_start(struct writer *writer)
{
	*writer = (struct writer){};
	writer->out = must(open_memstream(&writer->text, &writer->len));
}

char *writer_finish(struct writer *writer)
{
	return must(fclose(writer->out) ? NULL : writer->text);
}

static bool needs_quotes(const char *text)
{
	static const char *const special[] = { "null", "true", "false", "yes", "no", "on", "off" };

	if (!isalnum((unsigned char)*text) && *text != '/')
		return true;
	for (const char *c = text; *c; c++)
		if (!isalnum((unsigned char)*c) && !strchr("_-./", *c))
			return true;
	return words_find(WORDS(special), text) >= 0;
}

/* Writes one character of valid UTF-8 inside double quotes, and returns its length. */
static size_t put_character(FILE *out, const unsigned char *text)
{
	size_t len = 1 + (*text >= 0xc0) + (*text >= 0xe0) + (*text >= 0xf0);
	unsigned int code = len > 1 ? *text & 0x7f >> len : *text;

	for (size_t i = 1; i < len; i++)
		code = code << 6 | (text[i] & 0x3f);
	/* Controls, line separators, the byte-order mark and non-characters. */
	if (code < ' ' || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029 ||
	    code == 0xfeff || code == 0xfffe || code == 0xffff)
		fprintf(out, "\\u%04x", code);
	else
		fprintf(out, "%s%.*s", code == '"' || code == '\\' ? "\\" : "", (int)len, text);
	return len;
}

static void put_string(FILE *out, const char *text)
{
	if (!needs_quotes(text)) {
		fputs(text, out);
		return;
	}
	fputc('"', out);
	while (*text)
		text += put_character(out, (const unsigned char *)text);
	fputc('"', out);
}

/* Whatever comes before a value: a comma or an indent, then a key or a dash. */
static void begin(struct writer *writer, const char *key)
{
	if (writer->flow)
		fputs(!writer->fresh ? ", " : key ? " " : "", writer->out);
	else if (writer->item)
		fprintf(writer->out, "%*s", 2 * writer->indent, "- ");
	else
		fprintf(writer->out, "%*s%s", 2 * writer->indent, "", key ? "" : "- ");
	writer->fresh = writer->item = false;
	if (key) {
		put_string(writer->out, key);
		fputc(':', writer->out);
	}
}

static void begin_value(struct writer *writer, const char *key)
{
	begin(writer, key);
	if (key)
		fputc(' ', writer->out);
}

static void end_value(struct writer *writer)
{
	if (!writer->flow)
		fputc('\n', writer->out);
}

void write_plain(struct writer *writer, const char *key, const char *text)
{
	begin_value(writer, key);
	fputs(text, writer->out);
	end_value(writer);
}

void write_number(struct writer *writer, const char *key, unsigned long long number)
{
	write_plain(writer, key, amount_format(number, false).text);
}

void write_string(struct writer *writer, const char *key, const char *text)
{
	begin_value(writer, key);
	put_string(writer->out, text);
	end_value(writer);
}

void write_open(struct writer *writer, const char *key, char bracket)
{
	begin_value(writer, key);
	fputc(bracket, writer->out);
	writer->flow++;
	writer->fresh = true;
}

void write_close(struct writer *writer, char bracket)
{
	fprintf(writer->out, "%s%c", bracket == '}' && !writer->fresh ? " " : "", bracket);
	writer->flow--;
	writer->fresh = writer->listing = false;
	end_value(writer);
}

void write_item(struct writer *writer, const char *key, const char *text)
{
	if (!writer->listing)
		write_open(writer, key, '[');
	writer->listing = true;
	write_string(writer, NULL, text);
}

void write_block(struct writer *writer, const char *key)
{
	begin(writer, key);
	fputc('\n', writer->out);
	writer->indent++;
}

void write_block_item(struct writer *writer)
{
	writer->indent++;
	writer->item = true;
}

void write_block_end(struct writer *writer)
{
	writer->indent--;
}
