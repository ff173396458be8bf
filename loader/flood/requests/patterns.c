#include "flood/requests/patterns.h"

#include <unictype.h>
#include <unistr.h>

#include "base/util.h"

#define MAX_SEGMENTS 6
#define MAX_PARAMETERS 16
#define MAX_VALUE_BYTES 40
#define MAX_AGENT_WORDS 24
/* A shorter word of a user agent is likely to be part of others. */
#define MIN_WORD_BYTES 5
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

struct suggester {
	pattern_taker *take;
	void *context;
};

static bool is_printable(struct slice text, const char *barred)
{
	const uint8_t *at = (const uint8_t *)text.text, *end = at + text.length;

	while (at < end) {
		ucs4_t letter;
		int size = u8_mbtoucr(&letter, at, end - at);

		if (size <= 0 || (letter != ' ' && !uc_is_property_grapheme_base(letter)) ||
		    (size == 1 && strchr(barred, *at)))
			return false;
		at += size;
	}
	return text.length;
}

/* Gives @text between @before and @after, unless it has any of the characters @barred. */
static void suggest(const struct suggester *to, const char *before, struct slice text,
		    const char *after, const char *barred)
{
	char pattern[2 * SAMPLE_TEXT_BYTES];

	if (text.length >= SAMPLE_TEXT_BYTES || !is_printable(text, barred))
		return;
	stpcpy(mempcpy(stpcpy(pattern, before), text.text, text.length), after);
	to->take(to->context, pattern);
}

static void suggest_name(const struct suggester *to, struct slice name)
{
	for (size_t i = 0; i < name.length; i++)
		if (!strchr(NAME_CHARACTERS, name.text[i]))
			return;
	if (name.length < FIELD_NAME_SIZE)
		suggest(to, "", name, "", "");
}

/* Its folders, the whole of it, its ending, and each segment wherever it stands. */
static void suggest_paths(const struct suggester *to, struct slice path)
{
	static const char barred[] = "*?%";
	struct slice rest = path, segment, last = slice_of("");
	const char *dot;

	if (!path.length || *path.text != '/')
		return;
	/* As a prefix, "/" would be every path. */
	if (path.length == 1)
		to->take(to->context, "*/");
	else if (path.text[path.length - 1] != '/')
		suggest(to, "", path, "", barred);
	for (int i = 0; i < MAX_SEGMENTS && slice_next(&rest, '/', &segment); i++) {
		const char *colon = memchr(segment.text, ':', segment.length);

		if (colon)
			suggest(to, "", (struct slice){ path.text, colon + 1 - path.text }, "",
				barred);
		if (rest.length)
			suggest(to, "", (struct slice){ path.text, rest.text + 1 - path.text }, "",
				barred);
		if (rest.length && i)
			suggest(to, "*/", segment, "/*", barred);
		if (rest.length <= 1)
			suggest(to, "*/", segment, rest.length ? "/" : "", barred);
		last = segment;
	}
	dot = memrchr(last.text, '.', last.length);
	if (dot && !rest.length)
		suggest(to, "*", (struct slice){ dot, last.text + last.length - dot }, "", barred);
}

static void suggest_parameters(const struct suggester *to, struct slice query, bool with_values)
{
	static const char barred[] = "*?%&=";
	struct slice raw, part;

	for (int i = 0; i < MAX_PARAMETERS && slice_next(&query, '&', &part);) {
		for (; i < MAX_PARAMETERS && slice_next(&part, ';', &raw); i++) {
			char decoded[SAMPLE_TEXT_BYTES], lead[SAMPLE_TEXT_BYTES];
			struct parameter it = parameter_read(raw, decoded);

			suggest(to, "", it.name, "", barred);
			if (!with_values || it.value.length > MAX_VALUE_BYTES ||
			    !is_printable(it.name, barred))
				continue;
			snprintf(lead, sizeof(lead), "%.*s=", (int)it.name.length, it.name.text);
			suggest(to, lead, it.value, "", "*%&");
		}
	}
}

/* As "gptbot/1.2" gives itself, "gptbot/1." and "gptbot/". */
static void suggest_word(const struct suggester *to, struct slice word)
{
	const char *end = word.text + word.length, *slash = memchr(word.text, '/', word.length);
	const char *dot = slash ? memchr(slash, '.', end - slash) : NULL;

	if (word.length >= MIN_WORD_BYTES)
		suggest(to, "", word, "", "");
	if (!slash || memchr(word.text, ':', word.length) || slash - word.text < 2)
		return;
	if (dot && dot + 1 < end)
		suggest(to, "", (struct slice){ word.text, dot + 1 - word.text }, "", "");
	if (slash + 1 < end)
		suggest(to, "", (struct slice){ word.text, slash + 1 - word.text }, "", "");
}

/* @agent ends with a NUL. */
static void suggest_agents(const struct suggester *to, struct slice agent)
{
	static const char separators[] = " ;(),";
	const char *at = agent.text;

	if (!agent.length)
		to->take(to->context, "-");
	if (agent.length >= MIN_WORD_BYTES && strpbrk(at, separators))
		suggest(to, "", agent, "", "");
	for (int i = 0; i < MAX_AGENT_WORDS && *(at += strspn(at, separators)); i++) {
		struct slice word = { at, strcspn(at, separators) };

		suggest_word(to, word);
		at += word.length;
	}
}

/* Proxies add, drop and rewrite these, so a log and the gate may disagree on them. */
static bool is_of_the_hop(struct slice name)
{
	static const char *const leads[] = { "host",	 "connection", "x-forwarded-", "x-real-ip",
					     "content-", "xdplimit-",  "user-agent",   "via" };

	for (size_t i = 0; i < ARRAY_SIZE(leads); i++)
		if (name.length >= strlen(leads[i]) &&
		    !memcmp(name.text, leads[i], strlen(leads[i])))
			return true;
	return false;
}

static void suggest_headers(const struct suggester *to, const struct headers *headers)
{
	for (size_t i = 0; i < headers->count; i++)
		if (headers->items[i].value.text && !is_of_the_hop(headers->items[i].name))
			suggest_name(to, headers->items[i].name);
}

void patterns_suggest(const struct request_text *text, enum request_field field,
		      pattern_taker *take, void *context)
{
	const struct suggester to = { take, context };

	switch (field) {
	case REQ_HEADERS:
		suggest_headers(&to, &text->headers);
		break;
	case REQ_PATH:
	case REQ_NOT_PATH:
		suggest_paths(&to, text->path);
		break;
	case REQ_QUERY:
	case REQ_NOT_QUERY:
	case REQ_ODD_QUERY:
		/* A usual value may be a secret, such as a key. */
		suggest_parameters(&to, text->query, field == REQ_QUERY);
		if (text->query.length && field != REQ_ODD_QUERY)
			take(context, "*");
		break;
	case REQ_AGENT:
	case REQ_NOT_AGENT:
		suggest_agents(&to, text->agent);
		break;
	default:
		suggest_name(&to, field == REQ_HOST ? text->host : text->method);
	}
}
