/* From the headers that a web server sends to the question for the program. */
#pragma once

#include "maps/gate.h"
#include "policy/policy.h"
#include "service/http/http.h"

/* A request as its client made it. */
struct gate_request {
	const struct http_request *asked;
	struct prefix client; /* 0.0.0.0 if it is not named */
	bool is_named;	      /* the web server gave both the client and the URI */
	bool is_relayed;      /* the client forwarded it for another */
	bool path_is_plain;   /* decoding did not change it, so no server can take it for another */
	struct request_text text;
	char room[HTTP_MAX_PROXIED_HEAD_BYTES + 16];
};

void gate_request_read(const struct http_request *asked, struct gate_request *request);

/*
 * @pass is the serial of a good pass, or NULL. Returns -EINVAL for a request that cannot be judged,
 * or else whether the pass excuses it from any limit.
 */
int gate_question_make(const struct policy *policy, const struct gate_request *request,
		       const __u64 *pass, struct gate_question *question);
