/* The names in the files of one `user-agent` key. A search hardly slows with their number. */
#pragma once

#include "accesslog/access_text.h"
#include "base/error.h"

/* A shorter name would be part of nearly every user agent. */
#define MIN_AGENT_NAME_BYTES 3

struct agent_list {
	char **paths; /* absolute */
	size_t path_count;
	char **names; /* in lower case */
	size_t name_count;
	unsigned char *filter; /* a bit for the hash of each name's first bytes */
};

void agent_list_add(struct agent_list *list, struct slice name);
/* After the last name has been added. It drops those that a shorter one covers. */
void agent_list_index(struct agent_list *list);
/* Whether @agent, which is in lower case, contains any of the names. */
bool agent_list_holds(const struct agent_list *list, struct slice agent);

/* Forgets the names, and keeps the paths. */
void agent_list_clear(struct agent_list *list);
void agent_list_free(struct agent_list *list);
