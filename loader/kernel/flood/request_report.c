#include "kernel/flood/request_report.h"

#include <string.h>

#include "base/util.h"

#define STALE_NS (5 * NS_PER_S)
#define READ_TRIES 100
#define RETRY_US 100

void request_report_publish(const struct generation *gen, const void *bytes, size_t size)
{
	struct request_report *report;

	if (!gen->floods)
		return;
	report = &gen->floods->requests;
	__atomic_exchange_n(&report->at_ns, 0, __ATOMIC_SEQ_CST);
	report->size = size;
	memcpy(report->bytes, bytes, size);
	__atomic_store_n(&report->at_ns, time_ns(CLOCK_MONOTONIC), __ATOMIC_RELEASE);
}

bool request_report_read(const struct generation *gen, void *bytes, size_t size)
{
	const struct request_report *report = gen->floods ? &gen->floods->requests : NULL;

	for (int i = 0; report && report->size == size && i < READ_TRIES; i++, usleep(RETRY_US)) {
		__u64 at_ns = __atomic_load_n(&report->at_ns, __ATOMIC_ACQUIRE);

		memcpy(bytes, report->bytes, size);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (at_ns && at_ns == __atomic_load_n(&report->at_ns, __ATOMIC_RELAXED))
			return at_ns + STALE_NS > time_ns(CLOCK_MONOTONIC);
	}
	return false;
}
