#include "commands/common/ssh_session.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"

#define MAX_ANCESTORS 16

/* The rest of the first record of /proc/PID/FILE that starts with @key. Free it. */
static char *proc_record(pid_t pid, const char *file, int separator, const char *key)
{
	char path[64], *record = NULL, *value = NULL;
	size_t size = 0;
	FILE *stream;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	stream = fopen(path, "re");
	if (!stream)
		return NULL;
	while (!value && getdelim(&record, &size, separator, stream) > 0)
		if (!strncmp(record, key, strlen(key)))
			value = strdup(record + strlen(key));
	free(record);
	fclose(stream);
	return value;
}

/* sudo and su clear the environment, but the shell that ran them still has it. */
static char *inherited_connection(void)
{
	char *value = NULL, *parent;
	pid_t pid = getpid();

	for (int i = 0; !value && pid > 1 && i < MAX_ANCESTORS; i++) {
		value = proc_record(pid, "environ", '\0', "SSH_CONNECTION=");
		parent = proc_record(pid, "status", '\n', "PPid:");
		pid = parent ? strtol(parent, NULL, 10) : 0;
		free(parent);
	}
	return value;
}

static bool read_endpoint(char **cursor, struct prefix *address, __u16 *port)
{
	char *host = strsep(cursor, " "), *service = strsep(cursor, " ");
	struct port_range range;
	struct error ignored;

	if (!service || prefix_parse(strsep(&host, "%"), address, &ignored) ||
	    port_range_parse(service, &range, &ignored))
		return false;
	*port = range.first;
	return true;
}

bool session_find(struct session *session)
{
	char *connection = inherited_connection(), *cursor = connection;
	bool found = read_endpoint(&cursor, &session->wire, &session->client_port) &&
		     read_endpoint(&cursor, &session->server, &session->port);

	if (found)
		session->client = prefix_as_client(session->wire);
	free(connection);
	return found;
}

bool session_is_within(const struct session *session, const struct prefix *prefix)
{
	return prefix_contains(prefix, &session->client) || prefix_contains(prefix, &session->wire);
}
