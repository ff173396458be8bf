/* From the words of `watch.format` to a template, or to keys of JSON. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "accesslog/internal.h"
#include "base/did_you_mean.h"
#include "base/util.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define HEADER_VARIABLE "http_"
#define BLANKS " \t\r\n"
#define CLOUD_HINT "; for AWS or IIS, give \"alb\" or \"w3c\""
#define COMBINED                                                                         \
	"$remote_addr $user[$time_local] \"$request\" $status $bytes \"$http_referer\" " \
	"\"$http_user_agent\" "
/* The time that counts is the target's. */
#define BALANCER                                                                          \
	"$time_iso8601 $hostname $remote_addr:$port $target $a $request_time $b $status " \
	"$rest\"$request\" \"$http_user_agent\" "

const struct log_preset log_presets[LOG_PRESETS] = {
	{ "combined", COMBINED "$request_time \"$http_cookie\"", .after_host = true },
	{ "caddy",
	  .keys = "address: request.remote_addr, address: request.remote_ip, "
		  "address: request.client_ip, time: ts, status: status, seconds: duration, "
		  "path: request.uri, method: request.method, host: request.host, "
		  "user-agent: request.headers.User-Agent, forwarded: request.headers.X-Real-Ip, "
		  "forwarded: request.headers.Cf-Connecting-Ip, "
		  "forwarded: request.headers.X-Forwarded-For, headers: request.headers." },
	/* ClientHost can come from X-Forwarded-For. */
	{ "traefik", COMBINED "$count \"$router\" \"$server\" ${milliseconds}ms",
	  "address: ClientAddr, time: StartLocal, time: StartUTC, status: DownstreamStatus, "
	  "nanoseconds: Duration, path: RequestPath, method: RequestMethod, host: RequestHost, "
	  "user-agent: request_User-Agent, cookie: request_Cookie, forwarded: ClientHost, "
	  "headers: request_",
	  .after_host = true },
	{ "haproxy",
	  "$remote_addr:$port [$time_local] $frontend $server $a/$b/$c/$d/$milliseconds $status "
	  "$rest\"$request\"",
	  .hash_escape = true },
	{ "nginx-json",
	  .keys = "address: remote_addr, time: time, time: timestamp, time: @timestamp, "
		  "time: time_local, time: time_iso8601, time: msec, status: status, "
		  "seconds: request_time, path: uri, request: request, path: request_uri, "
		  "method: method, method: request_method, host: http_host, host: host, "
		  "user-agent: user_agent, user-agent: http_user_agent, cookie: http_cookie, "
		  "forwarded: http_x_real_ip, forwarded: http_cf_connecting_ip, "
		  "forwarded: x_forwarded_for, forwarded: http_x_forwarded_for, "
		  "query: args, query: query_string, headers: http_" },
	{ "alb", BALANCER, .balancer = true },
	{ "w3c", .w3c = true },
	/* Other names for those two. */
	{ "elb", BALANCER, .balancer = true },
	{ "iis", .w3c = true },
	{ "cloudfront", .w3c = true },
};

const char *const log_field_names[LOG_FIELDS] = {
	"",	     "address", "time",	 "status", "seconds", "milliseconds", "nanoseconds",
	"request",   "path",	"query", "method", "host",    "user-agent",   "cookie",
	"forwarded", "headers",
};

static const struct known_variable {
	const char *name;
	enum log_field field;
	bool is_servers; /* no client can put a space in it */
} known_variables[] = {
	{ "remote_addr", LOG_ADDRESS, true },
	{ "time_local", LOG_TIME, true },
	{ "time_iso8601", LOG_TIME, true },
	{ "msec", LOG_TIME, true },
	{ "status", LOG_STATUS, true },
	{ "request_time", LOG_SECONDS, true },
	{ "milliseconds", LOG_MILLISECONDS, true },
	{ "request", LOG_REQUEST },
	{ "request_uri", LOG_PATH },
	{ "uri", LOG_PATH },
	{ "args", LOG_QUERY },
	{ "query_string", LOG_QUERY },
	{ "request_method", LOG_METHOD, true },
	{ "host", LOG_HOST, true },
	{ "http_host", LOG_HOST },
	{ "server_name", LOG_HOST, true },
	{ "http_user_agent", LOG_AGENT },
	{ "http_cookie", LOG_COOKIE },
	{ "http_x_forwarded_for", LOG_FORWARDED },
	{ "server_addr", LOG_OTHER, true },
	{ "server_port", LOG_OTHER, true },
	{ "hostname", LOG_OTHER, true },
	{ "scheme", LOG_OTHER, true },
	{ "pid", LOG_OTHER, true },
	{ "connection", LOG_OTHER, true },
	{ "request_id", LOG_OTHER, true },
};

static struct known_variable variable_named(const char *name, size_t length)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_variables); i++)
		if (strlen(known_variables[i].name) == length &&
		    !strncasecmp(known_variables[i].name, name, length))
			return known_variables[i];
	if (length > strlen(HEADER_VARIABLE) &&
	    !strncasecmp(name, HEADER_VARIABLE, strlen(HEADER_VARIABLE)))
		return (struct known_variable){ .field = LOG_HEADERS };
	return (struct known_variable){};
}

/* nginx has $http_x_api_key for X-Api-Key. */
static const char *take_header_name(const char *name, size_t length, char **room)
{
	const char *start = *room;

	for (size_t i = strlen(HEADER_VARIABLE); i < length; i++)
		*(*room)++ = (char)(name[i] == '_' ? '-' : name[i]);
	*(*room)++ = '\0';
	return start;
}

/* Makes one string of the quoted pieces in a directive that was pasted from nginx.conf. */
static int join_pieces(const char *text, char *out, struct error *err)
{
	const char *first = strpbrk(text, "'\"") ?: text;
	char quote = 0;

	if (memmem(text, first - text, "escape=none", strlen("escape=none")))
		return error_set(
			err, -EINVAL,
			"under escape=none a client can forge lines, and get anyone banned");
	for (const char *c = first; *c; c++) {
		if (quote ? *c == quote : *c == '\'' || *c == '"')
			quote = (char)(quote ? 0 : *c);
		else if (quote && *c == '\\' && (c[1] == '"' || c[1] == '\''))
			*out++ = *++c;
		else if (quote)
			*out++ = *c;
	}
	*out = '\0';
	return 0;
}

/* Copies up to the next variable. */
static const char *take_text(const char **rest, char **room)
{
	const char *text = *room, *c = *rest;

	for (; *c && *c != '$'; c++)
		*(*room)++ = (char)(*c == '\\' && c[1] == 't' ? (c++, '\t') : *c);
	*(*room)++ = '\0';
	*rest = c;
	return text;
}

/* Of several variables for one field, the first counts. @found has a bit for each field so far. */
static void add_variable(struct log_template *template, enum log_field field, struct slice name,
			 __u32 found, char **room)
{
	struct log_variable *variable = &template->variables[template->count++];

	if (field == LOG_HEADERS)
		variable->header = take_header_name(name.text, name.length, room);
	else if (found >> field & 1)
		field = LOG_OTHER;
	if (field == LOG_PATH)
		template->lacks_query = slice_is(name, "uri");
	variable->field = field;
}

static int compile_template(const char *rest, struct log_template *template, char *room,
			    struct error *err)
{
	struct slice loose = {}; /* a client's text, with no fence after it yet */
	__u32 found = 0;

	template->lead = take_text(&rest, &room);
	while (*rest) {
		struct log_variable *variable = &template->variables[template->count];
		const char *name = rest + 1 + (rest[1] == '{');
		size_t length = strspn(name, NAME_CHARACTERS);
		struct known_variable known = variable_named(name, length);

		if (template->count == MAX_VARIABLES)
			return error_set(err, -E2BIG, "more than %d variables", MAX_VARIABLES);
		if (known.field == LOG_ADDRESS && loose.text && !(found >> LOG_ADDRESS & 1))
			return error_set(
				err, -EINVAL,
				"a client could put another's address in $%.*s, and get it "
				"banned; log that in double quotes, or after "
				"$remote_addr" CLOUD_HINT,
				(int)loose.length, loose.text);
		rest = name + length + (rest[1] == '{' && name[length] == '}');
		/* As in $uri$is_args$args, where the path takes it all. */
		if (template->count && variable[-1].field == LOG_PATH && !*variable[-1].after) {
			variable--;
			template->lacks_query = false;
		} else {
			add_variable(template, known.field, (struct slice){ name, length }, found,
				     &room);
		}
		variable->after = take_text(&rest, &room);
		/* With no fence after it, a client could end it early, at an address of its choice.
		 */
		if (variable->field == LOG_FORWARDED && (*rest || *variable->after) &&
		    *variable->after != '"' && *variable->after != '\t')
			variable->field = LOG_OTHER;
		found |= 1U << variable->field;
		if (variable->field &&
		    (variable->field <= LOG_STATUS || variable->field == LOG_REQUEST ||
		     variable->field == LOG_PATH))
			template->last_needed = template->count - 1;
		template->has_tabs |= !!strchr(variable->after, '\t');
		if (strpbrk(variable->after, "\"\t"))
			loose.text = NULL;
		else if (!known.is_servers ||
			 (known.field == LOG_HOST && !strchr(" :", *variable->after)))
			loose = (struct slice){ name, length };
	}
	if (!(found >> LOG_ADDRESS & 1))
		return error_set(err, -EINVAL,
				 "it has no $remote_addr, and a header could name anyone; behind a "
				 "proxy, let nginx's realip set it" CLOUD_HINT);
	if (!(found >> LOG_TIME & 1))
		return error_set(err, -EINVAL,
				 "it needs $time_local, $time_iso8601 or $msec" CLOUD_HINT);
	return 0;
}

static char *trimmed(char *text)
{
	text += strspn(text, BLANKS "{\"'");
	text[strcspn(text, BLANKS "}\"'")] = '\0';
	return text;
}

static int compile_keys(char *rest, struct log_format *format, struct error *err)
{
	__u32 found = 0;

	while (rest) {
		char *path = strsep(&rest, ","), *name = trimmed(strsep(&path, ":"));
		int field = words_find(WORDS(log_field_names), name);

		if (field < 1 || !path || format->key_count == MAX_JSON_KEYS)
			return error_set(
				err, -EINVAL,
				"\"%.64s\" is not one of address, time, status, request, "
				"path, query, method, host, user-agent, cookie, forwarded, "
				"headers, "
				"seconds, milliseconds and nanoseconds, followed by its key",
				name);
		format->keys[format->key_count++] = (struct json_key){ field, trimmed(path) };
		found |= 1U << field;
	}
	if (found >> LOG_ADDRESS & found >> LOG_TIME & 1)
		return 0;
	return error_set(err, -EINVAL, "the fields must include \"address\" and \"time\"");
}

int log_format_compile(const char *text, struct log_format *format, struct error *err)
{
	static const struct log_preset own;
	char joined[LOG_FORMAT_SIZE], *keys = format->text + LOG_FORMAT_SIZE + MAX_VARIABLES;
	int preset;

	text += strspn(text, BLANKS);
	preset = *text ? words_find(WORDS_OF(log_presets, LOG_PRESETS), text) : 0;
	*format = (struct log_format){ .preset = preset < 0 ? &own : &log_presets[preset] };
	if (strlen(text) >= LOG_FORMAT_SIZE)
		return error_set(err, -E2BIG, "a format is at most %d bytes", LOG_FORMAT_SIZE - 1);
	if (preset >= 0) {
		snprintf(keys, LOG_FORMAT_SIZE - MAX_VARIABLES, "%s", format->preset->keys ?: "");
		return (*keys ? compile_keys(keys, format, err) : 0)
			       ?: format->preset->template
				  ? compile_template(format->preset->template, &format->template,
						     format->text, err)
				  : 0;
	}
	if (!strchr(text, '$') && *text == '{')
		return compile_keys(memcpy(format->text, text, strlen(text) + 1), format, err);
	if (!strchr(text, '$'))
		return error_set(err, -EINVAL,
				 "\"%.64s\" is not combined, caddy, traefik, haproxy, nginx-json, "
				 "alb or w3c; nor "
				 "nginx's log_format, with its $variables; nor JSON fields, as in "
				 "{address: ip, time: ts}",
				 text);
	if (*text == '\'' || !strncmp(text, "log_format", strlen("log_format")))
		return join_pieces(text, joined, err)
			       ?: compile_template(joined, &format->template, format->text, err);
	snprintf(joined, sizeof(joined), "%.*s", (int)strcspn(text, "\n"), text);
	return compile_template(joined, &format->template, format->text, err);
}
