/* A model in words: one snapshot as text or JSON, and the cells that the screen shares with it. */
#pragma once

#include "commands/top/model.h"

json_t *top_report_json(const struct top_model *model);
void top_report_print(const struct top_model *model);

/* "tcp/443 udp/53 icmp", the most hit first: as many as fit in @width. */
struct quantity top_report_ports(const struct top_talker *talker, int width);

/* "all", "part", or NULL. */
const char *top_report_ban(enum ban_cover ban);
