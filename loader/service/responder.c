#include "service/responder.h"

static bool wanted(const struct host *host, const struct policy *policy)
{
	return false;
}

const struct service responder_service = { .name = "responder", .wanted = wanted };
