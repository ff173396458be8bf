/* The difference between two policies, by top-level key, group, limit and the like. */
#pragma once

/* Both are from policy_format(). Lines start with "- ", "+ ", or "  " for context. Free it. */
char *policy_diff(const char *before, const char *after);
