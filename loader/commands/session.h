/* The SSH session that the caller came in by, which a careless policy would cut off. */
#pragma once

#include "base/address.h"

struct session {
	struct prefix client, server;
	__u16 client_port, port;
};

bool session_find(struct session *session);
