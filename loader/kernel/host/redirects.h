/* The ports that NAT, TPROXY or IPVS may send somewhere else. In doubt, that is all of them. */
#pragma once

#include "maps/flood/host.h"

struct redirects {
	__u64 ports[PORT_COUNT / 64]; /* for TCP and UDP alike */
	bool takes_all;		      /* every port, and every protocol */
	bool has_source_nat;
	bool wants_syn_first; /* a rule may stop a connection whose SYN it has not seen */
};

/* A number that changes with every change to nftables' rules. 0 for a kernel without those. */
__u32 redirects_ruleset_id(void);

/* Each of these adds to @redirects. */
void redirects_read_ruleset(struct redirects *redirects);
void redirects_read_others(struct redirects *redirects);
