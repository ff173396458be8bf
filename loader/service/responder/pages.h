/* The built-in pages. They hold nothing from the request, and fetch nothing. */
#pragma once

#include "service/responder/submission.h"

/* On every answer, so that the script and the operator can tell it from the site's. */
#define RESPONDER_HEADER "Xdplimit-Responder"
#define CHALLENGE_PAGE_BYTES 4096

extern const char built_in_busy_page[];

/* Returns its size. */
int challenge_page(char page[CHALLENGE_PAGE_BYTES], const struct token *token, __u32 difficulty);
