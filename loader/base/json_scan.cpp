/* simdjson has only a C++ interface. */
#include <algorithm>
#include <cstring>
#include <simdjson.h>
#include <vector>

extern "C" {
#include "base/json_scan.h"
}

using namespace simdjson;

static_assert(JSON_SCAN_PADDING >= SIMDJSON_PADDING);

/* Bounds the recursion. */
#define MAX_DEPTH 128

struct json_scan {
	ondemand::parser *parser;
	const char *start;
	uint8_t *room; /* for the longest string that the text could hold, and padding */
	json_visitor *visit;
	void *context;
	size_t offset; /* of the latest token */
	int depth;
};

static error_code scan_value(json_scan *scan, ondemand::value value);

static error_code emit(const json_scan *scan, json_token_kind kind, std::string_view text = "")
{
	json_token token = { kind, text.data(), text.size(), scan->offset };

	return scan->visit(scan->context, &token) ? SUCCESS : UNEXPECTED_ERROR;
}

static error_code unescape(const json_scan *scan, ondemand::raw_json_string string,
			   std::string_view *text)
{
	uint8_t *room = scan->room;

	return scan->parser->unescape(string, room).get(*text);
}

/* JSON allows half a surrogate pair, which is no character. simdjson refuses it. */
static bool has_surrogate(std::string_view text)
{
	return text.find("\\ud") != text.npos || text.find("\\uD") != text.npos;
}

/* A token comes with the space after it, and a string with its quotes. */
static error_code scan_string(const json_scan *scan, ondemand::value value, std::string_view token)
{
	std::string_view text = token.substr(1, token.rfind('"') - 1);
	ondemand::raw_json_string string;

	SIMDJSON_TRY(value.get_raw_json_string().get(string));
	if (text.find('\\') != text.npos && unescape(scan, string, &text) && !has_surrogate(text))
		return STRING_ERROR;
	return emit(scan, TOKEN_TEXT, text);
}

static std::string_view without_space(std::string_view token)
{
	while (!token.empty() && (unsigned char)token.back() <= ' ')
		token.remove_suffix(1);
	return token;
}

/* NOLINTBEGIN(misc-no-recursion): up to MAX_DEPTH */

static error_code scan_members(json_scan *scan, ondemand::value value)
{
	ondemand::object object;

	SIMDJSON_TRY(value.get_object().get(object));
	SIMDJSON_TRY(emit(scan, TOKEN_OBJECT));
	for (auto member : object) {
		ondemand::raw_json_string key;
		std::string_view name;

		SIMDJSON_TRY(member.key().get(key));
		scan->offset = key.raw() - scan->start;
		SIMDJSON_TRY(unescape(scan, key, &name));
		SIMDJSON_TRY(emit(scan, TOKEN_KEY, name));
		SIMDJSON_TRY(scan_value(scan, member.value().value_unsafe()));
	}
	return emit(scan, TOKEN_OBJECT_END);
}

static error_code scan_items(json_scan *scan, ondemand::value value)
{
	ondemand::array array;

	SIMDJSON_TRY(value.get_array().get(array));
	SIMDJSON_TRY(emit(scan, TOKEN_ARRAY));
	for (auto item : array) {
		SIMDJSON_TRY(item.error());
		SIMDJSON_TRY(scan_value(scan, item.value_unsafe()));
	}
	return emit(scan, TOKEN_ARRAY_END);
}

static error_code scan_value(json_scan *scan, ondemand::value value)
{
	std::string_view token = value.raw_json_token();
	ondemand::json_type type;
	error_code error;

	scan->offset = token.data() - scan->start;
	SIMDJSON_TRY(value.type().get(type));
	switch (type) {
	case ondemand::json_type::object:
	case ondemand::json_type::array:
		if (++scan->depth > MAX_DEPTH)
			return DEPTH_ERROR;
		if (type == ondemand::json_type::object)
			error = scan_members(scan, value);
		else
			error = scan_items(scan, value);
		scan->depth--;
		return error;
	case ondemand::json_type::string:
		return scan_string(scan, value, token);
	case ondemand::json_type::number:
		SIMDJSON_TRY(value.get_double().error());
		return emit(scan, TOKEN_TEXT, without_space(token));
	default:
		token = without_space(token);
		if (token != "true" && token != "false" && token != "null")
			return TAPE_ERROR;
		return emit(scan, TOKEN_LITERAL);
	}
}

/* NOLINTEND(misc-no-recursion) */

static bool is_not_ascii(char byte)
{
	return byte & 0x80;
}

bool json_scan_line(const char *text, size_t length, json_visitor *visit, void *context)
{
	static thread_local ondemand::parser parser;
	static thread_local std::vector<char> buffer;
	size_t padded = length + JSON_SCAN_PADDING;
	ondemand::document document;
	ondemand::value root;

	buffer.resize(std::max(buffer.size(), 2 * padded));
	char *copy = buffer.data();
	json_scan scan = { &parser, copy, (uint8_t *)copy + padded, visit, context };

	memcpy(copy, text, length);
	memset(copy + length, 0, JSON_SCAN_PADDING);
	error_code error = parser.iterate(copy, length, padded).get(document);

	/*
	 * nginx passes on whatever bytes a client sent. Only iterate() minds them, and it only
	 * finds where the tokens are, so they are hidden from it and then put back.
	 */
	if (error == UTF8_ERROR) {
		std::replace_if(copy, copy + length, is_not_ascii, '?');
		error = parser.iterate(copy, length, padded).get(document);
		memcpy(copy, text, length);
	}
	if (error || document.get_value().get(root) || scan_value(&scan, root))
		return false;
	return document.current_location().error() == OUT_OF_BOUNDS;
}

/* simdjson checks all strings first, and gives no place for a bad one. But none spans two lines. */
static size_t find_bad_string(ondemand::parser *parser, std::string_view text)
{
	for (size_t start = 0, end; start < text.size(); start = end + 1) {
		end = std::min(text.find('\n', start), text.size());
		error_code error =
			parser->iterate(&text[start], end - start, end - start + JSON_SCAN_PADDING)
				.error();

		if (error && error != EMPTY)
			return start;
	}
	return text.size();
}

static const char *words_of(error_code error)
{
	switch (error) {
	case UTF8_ERROR:
		return "it is not UTF-8";
	case UNESCAPED_CHARS:
		return "a string is not closed, or holds a control character";
	case STRING_ERROR:
		return "a string has a bad escape";
	case SCALAR_DOCUMENT_AS_VALUE:
		return "a value outside any object or array";
	case NUMBER_ERROR:
	case INCORRECT_TYPE:
		return "a bad number, or text without quotes";
	case MEMALLOC:
		return "there is no memory to read it";
	default:
		return "a comma, quote or bracket is missing or out of place";
	}
}

static error_code scan_document(json_scan *scan, ondemand::document_reference document)
{
	ondemand::value root;
	const char *at;
	error_code error = document.get_value().get(root);

	if (!error)
		error = scan_value(scan, root);
	/* A token that is out of place was never given to scan_value(). */
	if (error && !document.current_location().get(at))
		scan->offset = at - scan->start;
	return error;
}

bool json_scan_file(const char *text, size_t length, json_visitor *visit, void *context,
		    struct json_fault *fault)
{
	/* Not a vector, which would touch all its pages. */
	std::unique_ptr<uint8_t[]> room(new uint8_t[length + JSON_SCAN_PADDING]);
	ondemand::parser parser;
	ondemand::document_stream documents;
	json_scan scan = { &parser, text, room.get(), visit, context };

#ifdef SIMDJSON_THREADS_ENABLED
	parser.threaded = false;
#endif
	/* As one batch, since a batch must hold a whole document. */
	error_code error = parser.iterate_many(text, length, length + 1).get(documents);

	if (error) {
		*fault = { words_of(error) };
		return false;
	}
	for (auto document : documents) {
		if ((error = document.error())) {
			*fault = { words_of(error), find_bad_string(&parser, { text, length }) };
			return false;
		}
		/* From the last place where a comma is missing, the rest may count as truncated. */
		if ((error = scan_document(&scan, document.value_unsafe()))) {
			*fault = { words_of(error),
				   std::min(scan.offset, length - documents.truncated_bytes()) };
			return false;
		}
	}
	*fault = { "its brackets or quotes do not pair up", length, true };
	return !documents.truncated_bytes();
}
