/* The bans and timed group members that this node tells the others of, and hears of from them. */
#pragma once

#include "service/cluster/sync.h"

struct gossip;

int gossip_open(struct host *host, struct gossip **result, struct error *err);
void gossip_close(struct gossip *gossip);

/* Redis has none of this node's marks, or may not have. */
void gossip_restate(struct gossip *gossip);

/* Moves a batch into @question. Returns whether more are left. */
bool gossip_ask(struct gossip *gossip, struct question *question);

/* Checks each of the answer's marks, and applies those that may spread. */
int gossip_settle(struct gossip *gossip, const struct answer *answer, struct error *err);
