/* Modules neither print nor exit: they fill one of these and return a negative errno. */
#pragma once

struct error {
	char text[1024];
};

/* Sets the text, with control characters made harmless, and returns @code. */
int error_set(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The same, followed by the system's words for @code, which must be a negative errno. */
int error_system(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Puts "CONTEXT: " before the text, and returns @code. */
int error_wrap(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
