/* The SSH session that the caller came in by, which a careless policy would cut off. */
#pragma once

#include "base/address.h"

struct session {
	struct prefix client, server;
	struct prefix wire; /* the client's address as it arrives, which differs behind NAT64 */
	__u16 client_port, port;
};

bool session_find(struct session *session);

/* Whether @prefix holds the client, by either of its addresses. */
bool session_is_within(const struct session *session, const struct prefix *prefix);
