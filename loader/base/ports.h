/* Sets of ports. */
#pragma once

#include "base/units.h"
#include "maps/config.h"

struct ports {
	struct port_range ranges[MAX_PORT_RANGES]; /* sorted and merged */
	int count;				   /* none means any */
};

/* "80,443,8000-8100", as a flag gives them. "all" leaves none. */
int ports_parse(const char *text, struct ports *ports, struct error *err);
/* Adds ports separated by commas. */
int ports_add(struct ports *ports, const char *text, struct error *err);
bool ports_contain(const struct ports *ports, __u16 port);

int ports_insert(struct ports *ports, struct port_range range, struct error *err);
