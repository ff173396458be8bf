/* What the service has found of floods of requests, for `why`. No program reads it. */
#pragma once

#include "maps/layout.h"

#define REQUEST_REPORT_BYTES 16368

struct request_report {
	__u64 at_ns; /* when it was written, or 0 during that */
	__u64 size;
	__u8 bytes[REQUEST_REPORT_BYTES];
};
