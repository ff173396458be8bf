#include "kernel/bpf_util.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"

/* The kernel lets no program use more. */
#define MAX_PROGRAM_MAPS 128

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

int bound_value_write(int program, const char *name, const void *value, size_t size)
{
	__u32 key = 0;
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(key), size, 1, NULL);
	int ret = fd < 0 ? fd
			 : bpf_map_update_elem(fd, &key, value, BPF_ANY) ?: bpf_prog_bind_map(program, fd, NULL);

	close_fd(&fd);
	return ret;
}

static int read_if_named(__u32 id, const char *name, size_t size, void **value)
{
	struct bpf_map_info info = {};
	__u32 len = sizeof(info), key = 0;
	int fd = bpf_map_get_fd_by_id(id);
	int ret = fd < 0 ? fd : bpf_obj_get_info_by_fd(fd, &info, &len);

	if (!ret && !strcmp(info.name, name)) {
		*value = must(calloc(1, MAX(info.value_size, size) + 1));
		ret = bpf_map_lookup_elem(fd, &key, *value);
	}
	close_fd(&fd);
	return ret;
}

int bound_value_read(int program, const char *name, size_t size, void **value)
{
	__u32 ids[MAX_PROGRAM_MAPS];
	struct bpf_prog_info info = { .nr_map_ids = ARRAY_SIZE(ids), .map_ids = (uintptr_t)ids };
	__u32 len = sizeof(info);
	int ret = bpf_obj_get_info_by_fd(program, &info, &len);

	*value = NULL;
	/* It was bound last. */
	for (int i = MIN(info.nr_map_ids, ARRAY_SIZE(ids)) - 1; i >= 0 && !ret && !*value; i--)
		ret = read_if_named(ids[i], name, size, value);
	return ret;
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
