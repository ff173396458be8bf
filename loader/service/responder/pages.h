/* The busy page and the challenge, as the workers of the responder and the gate make them. */
#pragma once

#include "policy/sections/responder.h"
#include "service/responder/challenge.h"
#include "service/responder/navigation.h"

enum page_kind {
	PAGE_BUSY,
	PAGE_CHALLENGE,
	PAGE_KINDS,
};

struct pages {
	const struct listener *listener;
	bool is_given[PAGE_KINDS]; /* by the operator */
	struct busy_page texts[PAGE_KINDS];
};

/* Takes what page_files_send() sent. Closes @copy, which is -1 for the built-in page. */
void pages_take(struct pages *pages, enum page_kind kind, int copy);

#define MAX_PAGE_HEADERS 8
/* An operator's page, with our scripts and their settings. */
#define MAX_BODY_BYTES (MAX_PAGE_BYTES + 16384)

/* An answer, by whichever protocol it leaves. It is good until the next is made. */
struct page {
	int status;
	struct page_header {
		const char *name;
		char value[32];
	} headers[MAX_PAGE_HEADERS];
	int header_count;
	struct slice body;
};

/* Whom a page is for. Only a plain host name gets from the request into the page. */
struct page_reader {
	const struct navigation *navigation;
	const char *reference; /* or NULL */
	bool built_in;	       /* the operator's page would be too large for it */
};

/* With the status in words for a body. */
void page_make_plain(const struct pages *pages, int status, struct page *page);
void page_make_forbidden(const struct pages *pages, const struct page_reader *reader,
			 struct page *page);
/* A browser asks again by itself, unless it had sent a form. */
void page_make_busy(const struct pages *pages, const struct page_reader *reader, struct page *page);
/* The script submits its proof if the challenge has a group to join, or else keeps it as a pass. */
void page_make_challenge(const struct pages *pages, const struct page_reader *reader,
			 const struct token *token, struct page *page);

void page_send(const struct page *page, struct http_request *request);
