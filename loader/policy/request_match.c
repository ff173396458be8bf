#include "policy/request_match.h"

#include <string.h>

#include "base/util.h"

bool patterns_add(struct pattern_list *list, const char *pattern)
{
	char *end = list->text;

	while (*end)
		end += strlen(end) + 1;
	if (end - list->text + strlen(pattern) + 2 > sizeof(list->text))
		return false;
	memcpy(end, pattern, strlen(pattern) + 1);
	return true;
}

static void patterns_fold(struct pattern_list *list)
{
	size_t length =
		text_fold((struct slice){ list->text, sizeof(list->text) }, list->text).length;

	memset(list->text + length, 0, sizeof(list->text) - length);
}

void request_match_fold_paths(struct request_match *match)
{
	patterns_fold(&match->paths);
	for (struct exclusion *it = match->exclusions; it; it = it->next)
		patterns_fold(&it->match.paths);
}

static size_t piece_length(const char *pattern, const char *end)
{
	const char *star = memchr(pattern, '*', end - pattern);

	return (star ? star : end) - pattern;
}

/* A star stands for any text. The first place for each piece is as good as any. */
static bool glob_fits(struct slice glob, struct slice text)
{
	const char *piece = glob.text, *glob_end = piece + glob.length;
	const char *at = text.text, *end = at + text.length;
	size_t length = piece_length(piece, glob_end);

	if (text.length < length || memcmp(at, piece, length) != 0)
		return false;
	if (length == glob.length)
		return length == text.length;
	while (at) {
		at += length;
		piece += length + 1;
		length = piece_length(piece, glob_end);
		if (piece + length == glob_end)
			return (size_t)(end - at) >= length && !memcmp(end - length, piece, length);
		at = memmem(at, end - at, piece, length);
	}
	return false;
}

/* A prefix; or, with stars, the whole path. */
static bool path_fits(const char *pattern, struct slice path)
{
	struct slice glob = slice_of(pattern);

	if (!memchr(pattern, '*', glob.length))
		path.length = MIN(path.length, glob.length);
	return glob_fits(glob, path);
}

static bool host_fits(const char *pattern, struct slice host)
{
	return glob_fits(slice_of(pattern), host);
}

/* A server does the same work for HEAD as for GET. */
static bool method_fits(const char *pattern, struct slice method)
{
	return host_fits(pattern, method) || (!strcmp(pattern, "get") && host_fits("head", method));
}

static bool agent_fits(const char *pattern, struct slice agent)
{
	if (!strcmp(pattern, "-"))
		return !agent.length;
	return memmem(agent.text, agent.length, pattern, strlen(pattern));
}

static bool any_fits(const struct pattern_list *list, typeof(path_fits) *fits, struct slice text)
{
	for_each_pattern(pattern, list)
		if (fits(pattern, text))
			return true;
	return !list->text[0];
}

bool paths_hold(const struct pattern_list *paths, struct slice path)
{
	return paths->text[0] && any_fits(paths, path_fits, path);
}

static bool agents_fit(const struct request_match *match, struct slice agent)
{
	if (!match->agent_list)
		return any_fits(&match->agents, agent_fits, agent);
	return agent_list_holds(match->agent_list, agent) ||
	       (match->agents.text[0] && any_fits(&match->agents, agent_fits, agent));
}

/* Room for a decoded copy of some text, until the next call. */
static char *scratch(size_t size)
{
	static _Thread_local size_t room;
	static _Thread_local char *bytes;

	if (size >= room) {
		room = 2 * size + 1;
		bytes = must(realloc(bytes, room));
	}
	return bytes;
}

struct parameter parameter_read(struct slice raw, char *out)
{
	const char *equals = memchr(raw.text, '=', raw.length);
	struct slice name = raw, value = slice_of("");

	if (equals) {
		name.length = equals - raw.text;
		value = (struct slice){ equals + 1, raw.length - name.length - 1 };
	}
	name = text_fold(query_decode(name, out), out);
	out += name.length;
	/* PHP drops these. */
	while (name.length && *name.text == ' ')
		name = (struct slice){ name.text + 1, name.length - 1 };
	return (struct parameter){ name, text_fold(query_decode(value, out), out) };
}

/* PHP, Rails and Express give "tag[]" and "tag[0]" to the application as "tag". */
static bool name_fits(struct slice glob, struct slice name)
{
	const char *bracket = memchr(name.text, '[', name.length);

	return glob_fits(glob, name) ||
	       (bracket && glob_fits(glob, (struct slice){ name.text, bracket - name.text }));
}

static bool parameter_fits(const struct pattern_list *patterns, struct slice raw)
{
	struct parameter parameter = parameter_read(raw, scratch(raw.length));

	for_each_pattern(pattern, patterns) {
		const char *equals = strchrnul(pattern, '=');

		if (name_fits((struct slice){ pattern, equals - pattern }, parameter.name) &&
		    (!*equals || glob_fits(slice_of(equals + 1), parameter.value)))
			return true;
	}
	return false;
}

/* Most applications split only at "&", but gitweb and other Perl programs also at ";". */
static bool pieces_fit(const struct pattern_list *patterns, struct slice raw)
{
	struct slice piece;

	if (!memchr(raw.text, ';', raw.length))
		return false;
	while (slice_next(&raw, ';', &piece))
		if (parameter_fits(patterns, piece))
			return true;
	return false;
}

static bool query_fits(const struct request_match *match, struct slice query)
{
	struct slice raw;

	if (!match->queries.text[0])
		return true;
	while (slice_next(&query, '&', &raw)) {
		bool is_listed =
			parameter_fits(&match->queries, raw) || pieces_fit(&match->queries, raw);

		if (is_listed != match->queries_are_usual)
			return true;
	}
	return false;
}

static struct slice header_name(const char *pattern)
{
	return (struct slice){ pattern, strcspn(pattern, ":") };
}

static bool same_name(struct slice a, struct slice b)
{
	return a.length == b.length && !strncasecmp(a.text, b.text, a.length);
}

/* A header may be repeated, and then any of its values will do. */
static bool header_fits(const char *pattern, const struct headers *headers)
{
	struct slice name = header_name(pattern), glob = slice_of(pattern + name.length + 1);

	for (size_t i = 0; i < headers->count; i++) {
		struct slice value = headers->items[i].value;

		if (!value.text || !same_name(headers->items[i].name, name))
			continue;
		if (!glob.length)
			return false;
		if (slice_is(glob, "*") || glob_fits(glob, text_fold(value, scratch(value.length))))
			return true;
	}
	return !glob.length;
}

/* Each name must fit, by any of its patterns. */
static bool headers_fit(const struct pattern_list *patterns, const struct headers *headers)
{
	struct slice name = slice_of("");
	bool fits = true;

	for_each_pattern(pattern, patterns) {
		if (same_name(name, header_name(pattern))) {
			fits = fits || header_fits(pattern, headers);
			continue;
		}
		if (!fits)
			return false;
		name = header_name(pattern);
		fits = header_fits(pattern, headers);
	}
	return fits;
}

static bool conditions_hold(const struct request_match *match, const struct request_text *request)
{
	return any_fits(&match->paths, path_fits, request->path) &&
	       any_fits(&match->hosts, host_fits, request->host) &&
	       any_fits(&match->methods, method_fits, request->method) &&
	       agents_fit(match, request->agent) && query_fits(match, request->query) &&
	       headers_fit(&match->headers, &request->headers) &&
	       !(match->missing_cookie[0] &&
		 cookie_find(request->cookies, match->missing_cookie).length);
}

static struct slice first_unknown(const struct pattern_list *patterns,
				  const struct headers *headers)
{
	for_each_pattern(pattern, patterns) {
		size_t i = 0;

		while (i < headers->count &&
		       !same_name(headers->items[i].name, header_name(pattern)))
			i++;
		if (i == headers->count)
			return header_name(pattern);
	}
	return slice_of("");
}

struct slice request_match_unknown_header(const struct request_match *match,
					  const struct headers *headers)
{
	struct slice name;

	if (!headers->is_partial)
		return slice_of("");
	name = first_unknown(&match->headers, headers);
	for (const struct exclusion *it = match->exclusions; it && !name.length; it = it->next)
		name = first_unknown(&it->match.headers, headers);
	return name;
}

bool request_fits(const struct request_match *match, const struct request_text *request)
{
	if (!conditions_hold(match, request))
		return false;
	for (const struct exclusion *it = match->exclusions; it; it = it->next)
		if (conditions_hold(&it->match, request))
			return false;
	return !request_match_unknown_header(match, &request->headers).length;
}

static __u32 conditions_need(const struct request_match *match)
{
	return !!match->paths.text[0] << LOG_PATH | !!match->hosts.text[0] << LOG_HOST |
	       !!match->methods.text[0] << LOG_METHOD | !!match->queries.text[0] << LOG_QUERY |
	       (match->agents.text[0] || match->agent_list) << LOG_AGENT |
	       !!match->missing_cookie[0] << LOG_COOKIE;
}

__u32 request_match_needs(const struct request_match *match)
{
	__u32 needs = conditions_need(match);

	for (const struct exclusion *it = match->exclusions; it; it = it->next)
		needs |= conditions_need(&it->match);
	return needs;
}
