/* Thin conveniences over libbpf. */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* The kernel's ID for a map or a program, or 0. */
__u32 object_id(int fd);

/* Stores a value with a program, for as long as that lives, in a map of that name. */
int bound_value_write(int program, const char *name, const void *value, size_t size);
/* Sets *value, if there is one, to a copy of at least @size bytes that ends in a NUL. Free it. */
int bound_value_read(int program, const char *name, size_t size, void **value);

/* Maps @bytes of a BPF_F_MMAPABLE array. NULL, with errno, on failure. */
void *array_map(int fd, size_t bytes);
void array_unmap(void *memory, size_t bytes);

/*
 * libbpf hands over a driver's or the verifier's words only by printing them. After
 * bpf_log_capture(), they are kept instead, and bpf_log_reason() has the ones that explain @code.
 */
void bpf_log_capture(void);
const char *bpf_log_reason(int code);
