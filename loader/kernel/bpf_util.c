#include "kernel/bpf_util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static char reason[256];

__u32 object_id(int fd)
{
	/* How the descriptions of maps and of programs both begin. */
	struct {
		__u32 type, id;
	} info = {};
	__u32 len = sizeof(info);

	return bpf_obj_get_info_by_fd(fd, &info, &len) ? 0 : info.id;
}

void *array_map(int fd, size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

void array_unmap(void *memory, size_t bytes)
{
	if (memory)
		munmap(memory, bytes);
}

/* The verifier's log ends with its complaint, then a line of statistics. */
static const char *verifier_complaint(char *log)
{
	char *end = strstr(log, "\nprocessed ");

	if (!end)
		return NULL;
	*end = '\0';
	return strrchr(log, '\n') ? strrchr(log, '\n') + 1 : log;
}

static int print_cb(enum libbpf_print_level level, const char *format, va_list args)
{
	static const char kernel[] = "Kernel error message: ";
	const char *words;
	char *message;

	if (level != LIBBPF_WARN || vasprintf(&message, format, args) < 0)
		return 0;
	if (getenv("XDPLIMIT_DEBUG"))
		fputs(message, stderr);
	words = strstr(message, kernel);
	words = words ? words + strlen(kernel) : verifier_complaint(message);
	if (words)
		snprintf(reason, sizeof(reason), "%.*s", (int)strcspn(words, "\n"), words);
	free(message);
	return 0;
}

void bpf_log_capture(void)
{
	reason[0] = '\0';
	libbpf_set_print(print_cb);
}

const char *bpf_log_reason(int code)
{
	return reason[0] ? reason : strerror(-code);
}
