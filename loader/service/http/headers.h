/* A request's headers, by whichever protocol they came. They point into what was received. */
#pragma once

#include "accesslog/access_text.h"
#include "service/http/http.h"

void headers_add(struct headers *headers, struct slice name, struct slice value);
/* Replaces them with those of @request. */
void headers_read_http(struct headers *headers, const struct http_request *request);
