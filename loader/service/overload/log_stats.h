/* What the access log said of some requests. */
#pragma once

#include <linux/types.h>

struct evidence {
	__u64 requests;
	__u64 errors; /* 5xx */
	__u64 slow;
};

static inline void evidence_add(struct evidence *sum, struct evidence more)
{
	sum->requests += more.requests;
	sum->errors += more.errors;
	sum->slow += more.slow;
}
