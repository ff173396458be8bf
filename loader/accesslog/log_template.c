/*
 * Matching a line to a log_format. A client's text can hold anything but a fence: a bare quote or
 * a tab, which servers escape. So a variable of any text ends at the first place from which the
 * line fits, and at the latest at a fence. Only the last such variable is ever tried again, which
 * keeps the time linear.
 */
#include <string.h>

#include "accesslog/internal.h"

static const char *skip_spaces(const char *at, const char *end)
{
	while (at < end && *at == ' ')
		at++;
	return at;
}

/* NULL unless @text is there. Extra spaces are passed over, where no variable could own them. */
static const char *skip_text(const char *at, const char *end, const char *text)
{
	for (; *text; text++) {
		if (at == end || *at++ != *text)
			return NULL;
		if (*text == ' ' && text[1] && text[1] != ' ')
			at = skip_spaces(at, end);
	}
	return at;
}

static const char *find_fence(const char *at, const char *end, bool quoted, bool tabs)
{
	for (; at < end; at++) {
		/* Apache writes an empty user name as two quotes. */
		if ((*at == '\\' && at + 1 < end) ||
		    (*at == '"' && !quoted && skip_text(at, end, "\"\" [")))
			at++;
		else if (*at == '"' || (*at == '\t' && tabs))
			break;
	}
	return at;
}

/* The variable of any text that may yet have to take more of the line. */
struct open_variable {
	int index; /* or -1 */
	const char *start, *resume, *fence;
};

static struct open_variable open_at(const struct log_template *template, int index, const char *at,
				    const char *end)
{
	const struct log_variable *variable = &template->variables[index];
	const char *fence = find_fence(at, end, *variable->after == '"', template->has_tabs);
	const char *resume = at;

	if (*variable->after == '"' || (!*variable->after && index == template->count - 1))
		resume = fence;
	else if (!*variable->after)
		resume = memchr(at, '/', fence - at) ?: at; /* as in $host$request_uri */
	else if (variable->field == LOG_REQUEST)
		resume = (const char *)memmem(at, fence - at, " HTTP/", 6) ?: at;
	resume += resume > at && resume < fence && *resume == ' ';
	return (struct open_variable){ index, at, resume, fence };
}

/* A variable that is tried again replaces what it took before. */
static void note_header(struct log_record *record, const char *name, struct slice value)
{
	struct headers *headers = &record->headers;

	if (headers->count && headers->items[headers->count - 1].name.text == name)
		headers->count--;
	record_add_header(record, slice_of(name), value);
}

/* Lets it end at the next place that its text follows. Returns what comes after that, or NULL. */
static const char *extend(struct open_variable *open, const struct log_variable *variable,
			  const char *end, struct log_record *record)
{
	const char *stop = open->fence, *next = NULL;

	while (!next && open->resume <= open->fence) {
		stop = open->resume;
		if (*variable->after)
			stop = memchr(stop, *variable->after, open->fence - stop) ?: open->fence;
		next = skip_text(stop, end, variable->after);
		open->resume = stop < end && *stop == ' ' ? skip_spaces(stop, end) : stop + 1;
	}
	if (next && variable->header)
		note_header(record, variable->header,
			    (struct slice){ open->start, stop - open->start });
	/* A line that was cut short may have lost the very cookie or proxy that matters. */
	if (next || variable->field < LOG_COOKIE)
		record->texts[variable->field] =
			(struct slice){ open->start, (next ? stop : open->fence) - open->start };
	return next;
}

bool log_template_read(const struct log_template *template, struct slice line,
		       struct log_record *record)
{
	const char *end = line.text + line.length, *at = skip_text(line.text, end, template->lead);
	struct open_variable open = { -1 };

	for (int i = 0; at && i < template->count; i++) {
		const struct log_variable *variable = &template->variables[i];

		/* The address is where the format puts it, and is never looked for. */
		if (variable->field == LOG_ADDRESS)
			open.index = -1;
		if (variable->field == LOG_OTHER || variable->field >= LOG_REQUEST) {
			open = open_at(template, i, at, end);
			at = NULL;
		} else {
			const char *start = skip_spaces(at, end);
			int length = log_value_read(variable->field,
						    (struct slice){ start, end - start },
						    *variable->after, record->access);

			/* After combined, a whole number may be Apache's microseconds. */
			if (variable->field == LOG_SECONDS && length > 1 && *start != '-' &&
			    !memchr(start, '.', length))
				length = record->access->duration_ms = -1;
			if (length >= 0)
				record->texts[variable->field] = (struct slice){ start, length };
			if (length >= 0 && start + length == end)
				return i >= template->last_needed;
			at = length < 0 ? NULL : skip_text(start + length, end, variable->after);
		}
		if (!at && open.index >= 0) {
			i = open.index;
			at = extend(&open, &template->variables[i], end, record);
		}
		if (!at)
			return i > template->last_needed ||
			       (i == template->last_needed && open.index == i && open.fence == end);
		if (i == template->last_needed || strpbrk(template->variables[i].after, "\"\t"))
			open.index = -1;
	}
	return at;
}
