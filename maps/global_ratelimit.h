/* Small fixed allowances, for packets that anyone can forge. */
#pragma once

#include "maps/layout.h"

enum budget {
	BUDGET_DHCP,
	BUDGET_TOO_BIG,
	BUDGET_RESET,
	BUDGET_TEARDOWN,
	BUDGET_DIVERT,
	BUDGET_REFUSAL,
	BUDGET_DISPLACE,
	BUDGET_COUNT,
};

#define DHCP_PER_S 20
#define TOO_BIG_PER_S 100
#define RESETS_PER_S 1000
#define TEARDOWNS_PER_S 10000
#define REFUSAL_SAMPLES_PER_S 10
#define DIVERTS_PER_S 1000
/* Or one source's flood would go to the service whole, and crowd out the packets of others. */
#define DISPLACEMENTS_PER_S 10000
