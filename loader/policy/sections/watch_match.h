/* The key `match` of a rule of the section `watch`. */
#pragma once

#include "policy/sections/sections.h"

static inline struct rule *reader_rule(const struct reader *reader)
{
	struct watch_section *watch = &reader->policy->watch;

	return &watch->rules[watch->rule_count - 1];
}

node_reader line_match_read;
void line_match_write(struct writer *writer, const struct line_match *match);
