/* The text of an HTTP/1 request, up to its blank line. */
#pragma once

#include "service/http/http.h"

struct http_head {
	size_t size;
	/* With a NUL. Last, so that a short head touches little memory. */
	char text[HTTP_MAX_PROXIED_HEAD_BYTES + 1];
};

/* Takes in @added more bytes of the text. Returns whether the blank line has come. */
bool http_head_grow(struct http_head *head, size_t added);

/* Points @request's texts into @head. Returns 0, or the status with which to refuse it. */
int http_head_parse(struct http_head *head, struct http_request *request);
