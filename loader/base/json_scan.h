/*
 * JSON in bulk, as a stream of tokens from simdjson. jansson, which writes our JSON, can read only
 * into a tree: that takes several times as long, and many times the text's memory.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* simdjson reads this far past the end of a text. */
#define JSON_SCAN_PADDING 64

enum json_token_kind {
	TOKEN_OBJECT,
	TOKEN_OBJECT_END,
	TOKEN_ARRAY,
	TOKEN_ARRAY_END,
	TOKEN_KEY,
	TOKEN_TEXT,    /* a string, or a number as it is written */
	TOKEN_LITERAL, /* true, false or null */
};

struct json_token {
	enum json_token_kind kind;
	const char *text; /* of a key or a text, unescaped. It is good until the next token */
	size_t length;
	size_t offset; /* where it starts. An end has that of the token before it */
};

/* Returns false to stop the scan. */
typedef bool json_visitor(void *context, const struct json_token *token);

/* Whether @text is one valid object or array. Its strings may hold bytes that are not UTF-8. */
bool json_scan_line(const char *text, size_t length, json_visitor *visit, void *context);

struct json_fault {
	const char *words;
	size_t offset;
	bool is_cut_short;
};

/*
 * For objects and arrays that follow each other, in UTF-8. JSON_SCAN_PADDING zeros must follow
 * @text. Fills @fault if it returns false, as it also does when it is stopped.
 */
bool json_scan_file(const char *text, size_t length, json_visitor *visit, void *context,
		    struct json_fault *fault);
