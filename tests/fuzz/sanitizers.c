/* Linked into the sanitized programs that tests run. */
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#include <seccomp.h>
#include <sys/resource.h>

/*
 * Workers get no environment, and their deaths may go unnoticed. So every process reports to a
 * place that is fixed here, which any user can write to, and which the script `sanitized` reads.
 */
const char *__asan_default_options(void) // NOLINT
{
	return "log_path=/dev/shm/xdplimit-sanitizer:detect_stack_use_after_return=1:"
	       "print_suppressions=0";
}

/* When newterm() fails, it returns nothing by which to free what it allocated. */
const char *__lsan_default_suppressions(void) // NOLINT
{
	return "leak:libtinfo.so\n";
}

/* The sanitizer's shadow memory counts as data, and alone exceeds any limit. */
int setrlimit(__rlimit_resource_t resource, const struct rlimit *limit) // NOLINT
{
	return resource == RLIMIT_DATA ? 0 : prlimit(0, resource, limit, NULL);
}

/* A worker behind its filter could not open its report. */
int seccomp_load(const scmp_filter_ctx filter) // NOLINT
{
	return 0;
}
