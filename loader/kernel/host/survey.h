/* Telling the program what this host does with a packet: see maps/flood/host.h. */
#pragma once

#include "kernel/generation.h"
#include "kernel/host/redirects.h"

/* Spares a process that surveys often from reading the same rules again. Start with zeros. */
struct surveyor {
	__u32 ruleset_id;
	struct redirects ruleset;
	__u32 count; /* of its surveys since the rules changed */
};

/* Whether the firewall's rules have changed since the last survey. */
bool survey_is_outdated(const struct surveyor *surveyor);

/* What cannot be read leaves the program in doubt, so this does not fail. */
void survey_take(const struct generation *gen, struct surveyor *surveyor);

/* Promises the program that the survey is kept current for so long. */
void survey_watch(const struct generation *gen, __u64 for_ns);

void survey_add_address(const struct generation *gen, struct host_survey *survey,
			const struct prefix *address);
