/* A request as its client made it. */
#pragma once

#include "base/address.h"
#include "nginx/spop.h"
#include "service/gate/internal.h"
#include "service/responder/navigation.h"

struct judgement {
	enum gate_answer answer;
	int limit; /* that refused it, or MAX_LIMITS */
};

struct gate_request {
	/* Whoever reads the question fills in these. */
	struct prefix client; /* of length 0 if the web server named none */
	struct slice uri, method;
	struct slice authority; /* the host and port, as the client wrote them */
	struct slice host;	/* the server's own reading of that, or empty */
	struct headers headers;
	bool is_reported;  /* the web server will report its answer */
	double max_wait_s; /* and can hold it for so long */

	/* gate_request_complete() works out these. */
	bool is_named;	    /* the web server gave both the client and the URI */
	struct slice path;  /* decoded, in its own letter case */
	bool path_is_plain; /* decoding did not change it, so no server can take it for another */
	struct request_text text; /* as limits match it, with the path in lower case */
	struct navigation navigation;

	/* Who goes first while the origin is strained. Set before the request is judged. */
	__u64 verified_groups; /* a bit for each group with `dns` that the client is in */
	bool fits_flood;       /* the limit that `adaptive` has found against a flood */

	struct judgement judgement;
	bool is_exempt; /* from challenges */
	bool has_share; /* it is allowed, or a share's guarantee has paid for it */
	/* While its verdict is to wait, the judgement is only that of the limits. */
	struct origin_decision origin;
	float origin_ms; /* what requests of its kind cost the origin; 0 if a limit refused it */

	/* The texts are different parts of one question, and only the URI is copied twice. */
	char room[2 * SPOP_MAX_FRAME_BYTES + SPOP_OVERHEAD_BYTES];
};

void gate_request_complete(struct gate_request *request);

/* Whether the client says that it forwarded the request for another. */
bool gate_request_is_relayed(const struct gate_request *request);
