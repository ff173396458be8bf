/* A flood's signature as a match. Its live limit and the YAML of `why` are both made from that. */
#pragma once

#include "maps/flood/signature.h"
#include "policy/policy.h"

/* The prefix from @first to @last, which are values of an address field. */
struct prefix field_prefix(__u64 first, __u64 last);

/* @match starts empty. */
void signature_to_match(const struct signature *signature, struct match *match);
