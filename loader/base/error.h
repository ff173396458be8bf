/* Modules neither print nor exit: they fill one of these and return a negative errno. */
#pragma once

struct error {
	char text[1024];
};

/* Sets the text, with control characters made harmless, and ": TAIL" if there is one. */
void error_write(struct error *err, const char *tail, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

const char *error_words(int code);

/* These are macros so that a static analyser can see that each yields its @code. */
#define ERROR_YIELDING(err, code, tail, ...)         \
	({                                           \
		int error_code = (code);             \
		error_write(err, tail, __VA_ARGS__); \
		error_code;                          \
	})

#define error_set(err, code, ...) ERROR_YIELDING(err, code, (const char *)0, __VA_ARGS__)

/* Ends with the system's words for @code, which must be a negative errno. */
#define error_system(err, code, ...) ERROR_YIELDING(err, code, error_words(error_code), __VA_ARGS__)

/* Puts "CONTEXT: " before the text. */
#define error_wrap(err, code, ...) ERROR_YIELDING(err, code, (err)->text, __VA_ARGS__)
