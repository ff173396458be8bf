#include "service/responder/pages.h"

#include <ctype.h>
#include <sodium.h>

#include "base/util.h"

#define MAX_HOST_BYTES 253

extern const char resume_script[], challenge_script[];
__asm__(".pushsection .rodata\n"
	"resume_script: .incbin \"loader/service/responder/resume.js\"\n"
	".byte 0\n"
	"challenge_script: .incbin \"loader/service/responder/challenge.js\"\n"
	".byte 0\n"
	".popsection");

/* The empty icon spares a browser one more connection. */
static const char page_top[] =
	"<!doctype html>\n"
	"<html lang=en>\n"
	"<meta name=viewport content='width=device-width'>\n"
	"<meta name=color-scheme content='light dark'>\n"
	"<link rel=icon href='data:,'>\n"
	"<style>body { font: 1.1em system-ui; max-width: 32em; margin: 20vh auto; padding: 1em; "
	"overflow-wrap: anywhere }</style>\n";

struct built_in_page {
	const char *title, *text;
};

static const struct built_in_page built_in[PAGE_KINDS] = {
	[PAGE_BUSY] = { "The site is busy", "<p>Please try again in a moment.</p>\n" },
	[PAGE_CHALLENGE] = {
		"The site is busy",
		"<p id=xdplimit-working role=status hidden>Checking your browser. This takes a "
		"moment.</p>\n"
		"<p id=xdplimit-ready role=status hidden>Your browser has been checked. Reload this "
		"page to go on.</p>\n"
		"<p id=xdplimit-failed role=status hidden>The site is still busy. Please allow its "
		"cookies, and reload this page in a while.</p>\n"
		"<noscript>Turn on JavaScript and reload this page, or try again later.</noscript>\n",
	},
};

static const struct built_in_page forbidden = {
	"Forbidden",
	"<p>The site does not take requests from your address at present.</p>\n",
};

static const char *const initiators[] = {
	[INITIATOR_OWN] = "own",
	[INITIATOR_DIRECT] = "direct",
	[INITIATOR_FOREIGN] = "foreign",
};

static char body[MAX_BODY_BYTES];

void pages_take(struct pages *pages, enum page_kind kind, int copy)
{
	struct busy_page *page = &pages->texts[kind];
	ssize_t size = copy < 0 ? -1 : pread(copy, page->bytes, sizeof(page->bytes), 0);

	pages->is_given[kind] = size >= 0;
	page->size = MAX(size, 0);
	close_fd(&copy);
}

static char *add_header(struct page *page, const char *name, const char *value)
{
	struct page_header *header = &page->headers[page->header_count++];

	header->name = name;
	*stpncpy(header->value, value, sizeof(header->value) - 1) = '\0';
	return header->value;
}

/* Returns the seconds after which the client should ask again, as text, or NULL. */
static const char *begin(const struct pages *pages, int status, const char *type, struct page *page)
{
	long least_s = (long)pages->listener->retry_after_ms / 1000;
	char *wait;

	page->status = status;
	page->header_count = 0;
	add_header(page, "Content-Type", type);
	add_header(page, "Cache-Control", "no-store");
	/* So that the script and the operator can tell our answers from the site's. */
	add_header(page, "Xdplimit-Responder", "1");
	if (status != 429 && status != 503)
		return NULL;
	/* Jittered, so that those turned away together do not come back together. */
	wait = add_header(page, "Retry-After", "");
	sprintf(wait, "%ld", least_s + random() % (least_s + 1));
	return wait;
}

static const char *begin_html(const struct pages *pages, const struct page_reader *reader,
			      int status, struct page *page)
{
	const char *wait = begin(pages, status, "text/html; charset=utf-8", page);

	/* For a web server that would add the site's own, and so stop the script. */
	add_header(page, "Xdplimit-Unset", "Content-Security-Policy");
	if (reader->reference)
		add_header(page, "Xdplimit-Reference", reader->reference);
	return wait;
}

/* Nothing, unless it is only a name or an address, which no browser can take for markup. */
static struct slice site_name(const struct navigation *navigation)
{
	struct slice host = host_without_port(navigation->host);

	for (size_t i = 0; i < host.length; i++)
		if (!isalnum((unsigned char)host.text[i]) &&
		    (!host.text[i] || !strchr(".-_:[]", host.text[i])))
			return slice_of("");
	return host.length > MAX_HOST_BYTES ? slice_of("") : host;
}

static char *put_built_in(const struct built_in_page *page, const struct page_reader *reader)
{
	struct slice site = site_name(reader->navigation);
	char *at = stpcpy(body, page_top);

	at = stpcpy(stpcpy(stpcpy(at, "<title>"), page->title), "</title>\n<body>\n<p>");
	at = mempcpy(at, site.text, site.length);
	at = stpcpy(stpcpy(stpcpy(at, "</p>\n<h1>"), page->title), "</h1>\n");
	at = stpcpy(at, page->text);
	if (reader->reference)
		at = stpcpy(stpcpy(stpcpy(at, "<p><small>Reference: "), reader->reference),
			    "</small></p>\n");
	return at;
}

static char *put_page(const struct pages *pages, enum page_kind kind,
		      const struct page_reader *reader)
{
	if (!pages->is_given[kind] || reader->built_in)
		return put_built_in(&built_in[kind], reader);
	return mempcpy(body, pages->texts[kind].bytes, pages->texts[kind].size);
}

/* Follows "<script" and its other settings. The braces keep our names from the operator's. */
static char *put_script(char *at, const struct navigation *navigation, const char *more)
{
	at = stpcpy(stpcpy(at, " data-initiator="), initiators[navigation->initiator]);
	at = stpcpy(at, navigation->is_get ? ">\n{\n" : " data-form=1>\n{\n");
	return stpcpy(stpcpy(stpcpy(at, resume_script), more), "}\n</script>\n");
}

void page_make_plain(const struct pages *pages, int status, struct page *page)
{
	begin(pages, status, "text/plain", page);
	page->body = slice_of(http_status_words(status));
}

void page_make_forbidden(const struct pages *pages, const struct page_reader *reader,
			 struct page *page)
{
	begin_html(pages, reader, 403, page);
	page->body = (struct slice){ body, put_built_in(&forbidden, reader) - body };
}

void page_make_busy(const struct pages *pages, const struct page_reader *reader, struct page *page)
{
	const struct navigation *navigation = reader->navigation;
	const char *wait = begin_html(pages, reader, (int)pages->listener->status, page);
	char *end = put_page(pages, PAGE_BUSY, reader);

	/* A refresh would drop a form's fields, and make another site's request look like ours. */
	if (navigation->is_get && navigation->opens_page &&
	    navigation->initiator == INITIATOR_FOREIGN) {
		end = put_script(stpcpy(stpcpy(end, "<script data-wait="), wait), navigation, "");
	} else if (navigation->is_get) {
		add_header(page, "Refresh", wait);
		if (navigation->initiator != INITIATOR_OWN)
			add_header(page, "Referrer-Policy", "no-referrer");
	}
	page->body = (struct slice){ body, end - body };
}

void page_make_challenge(const struct pages *pages, const struct page_reader *reader,
			 const struct token *token, struct page *page)
{
	const struct challenge *challenge = &pages->listener->challenge;
	char hex[2 * sizeof(*token) + 1], *end = put_page(pages, PAGE_CHALLENGE, reader);

	begin_html(pages, reader, (int)pages->listener->status, page);
	sodium_bin2hex(hex, sizeof(hex), (const __u8 *)token, sizeof(*token));
	end += sprintf(end, "<script data-token=%s data-bits=%u data-lasts=%llu data-domain='%s'",
		       hex, challenge->difficulty,
		       challenge->group[0] ? 0 : challenge->for_ms / 1000, challenge->domain);
	end = put_script(end, reader->navigation, challenge_script);
	page->body = (struct slice){ body, end - body };
}

void page_send(const struct page *page, struct http_request *request)
{
	char headers[MAX_PAGE_HEADERS * 2 * sizeof(page->headers->value)] = "", *end = headers;

	/* The first is the type. */
	for (const struct page_header *it = page->headers + 1;
	     it < page->headers + page->header_count; it++)
		end += sprintf(end, "%s: %s\r\n", it->name, it->value);
	http_respond(request, &(struct http_response){ page->status, page->headers->value, headers,
						       page->body.text, page->body.length });
}
