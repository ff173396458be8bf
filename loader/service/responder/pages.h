/* The busy page and the challenge, for the responder and the gate. They hold nothing from the
 * request. */
#pragma once

#include "policy/sections/responder.h"
#include "service/http/http.h"
#include "service/responder/challenge.h"

/* On every answer, so that the script and the operator can tell it from the site's. */
#define RESPONDER_HEADER "Xdplimit-Responder"

enum page_kind {
	PAGE_BUSY,
	PAGE_CHALLENGE,
	PAGE_KINDS,
};

/*
 * For the daemon: replaces @copies, which start as -1, with copies in memory of the listener's
 * files. On failure, the copy that there was stays.
 */
int pages_copy(const struct listener *listener, int copies[PAGE_KINDS], struct error *err);

/* The rest is for a worker. */
struct pages {
	const struct listener *listener;
	struct busy_page texts[PAGE_KINDS];
};

/* Closes @copy, which is -1 for the built-in page. */
void pages_take(struct pages *pages, enum page_kind kind, int copy);

/* With the status in words for a body. */
void pages_answer(const struct pages *pages, struct http_request *request, int status);
/* With @retries, a browser asks again by itself. */
void pages_serve_busy(const struct pages *pages, struct http_request *request, bool retries);
/* The script submits its proof if the challenge has a group to join, or else keeps it as a pass. */
void pages_serve_challenge(const struct pages *pages, struct http_request *request,
			   const struct token *token);
