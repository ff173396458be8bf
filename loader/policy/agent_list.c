/*
 * At each place in a user agent, a bitmap says whether a name may begin with the next four bytes.
 * Where one may, a binary search finds it. No name begins with another, so at most one can fit.
 */
#include "policy/agent_list.h"

#include "base/util.h"

#define LEAD_BYTES 4
#define FILTER_ORDER 19
#define GOLDEN_RATIO 0x9e3779b1U

_Static_assert(MIN_AGENT_NAME_BYTES + 1 >= LEAD_BYTES, "only one byte may follow a short name");

void agent_list_add(struct agent_list *list, struct slice name)
{
	list->names = array_grow(list->names, list->name_count, sizeof(*list->names));
	list->names[list->name_count++] = must(strndup(name.text, name.length));
}

static __u32 lead_hash(const char *text, size_t length)
{
	__u32 lead = 0;

	if (length >= LEAD_BYTES)
		memcpy(&lead, text, LEAD_BYTES);
	else
		memcpy(&lead, text, length);
	return lead * GOLDEN_RATIO >> (32 - FILTER_ORDER);
}

static void filter_add(struct agent_list *list, const char *name)
{
	char lead[LEAD_BYTES];

	if (strlen(name) >= LEAD_BYTES) {
		setbit(list->filter, lead_hash(name, LEAD_BYTES));
		return;
	}
	memcpy(lead, name, LEAD_BYTES);
	for (int next = 0; next <= UCHAR_MAX; next++) {
		lead[LEAD_BYTES - 1] = (char)next;
		setbit(list->filter, lead_hash(lead, LEAD_BYTES));
	}
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

void agent_list_index(struct agent_list *list)
{
	const char *previous = NULL;
	size_t kept = 0;

	if (!list->name_count)
		return;
	qsort(list->names, list->name_count, sizeof(*list->names), compare_names);
	list->filter = must(calloc(1, (1U << FILTER_ORDER) / CHAR_BIT));
	for (size_t i = 0; i < list->name_count; i++) {
		char *name = list->names[i];

		if (previous && !strncmp(name, previous, strlen(previous))) {
			free(name);
			continue;
		}
		filter_add(list, name);
		previous = list->names[kept++] = name;
	}
	list->name_count = kept;
}

/* 0 if the text begins with the name. */
static int compare_start(const void *key, const void *item)
{
	const unsigned char *name = *(const unsigned char *const *)item;
	const struct slice *text = key;

	for (size_t i = 0; name[i]; i++) {
		if (i == text->length)
			return -1;
		if ((unsigned char)text->text[i] != name[i])
			return (unsigned char)text->text[i] - name[i];
	}
	return 0;
}

bool agent_list_holds(const struct agent_list *list, struct slice agent)
{
	if (!list->name_count)
		return false;
	for (; agent.length >= MIN_AGENT_NAME_BYTES; agent.text++, agent.length--) {
		__u32 hash = lead_hash(agent.text, agent.length);

		if (isset(list->filter, hash) && bsearch(&agent, list->names, list->name_count,
							 sizeof(*list->names), compare_start))
			return true;
	}
	return false;
}

void agent_list_clear(struct agent_list *list)
{
	for (size_t i = 0; i < list->name_count; i++)
		free(list->names[i]);
	free(list->names);
	free(list->filter);
	*list = (struct agent_list){ list->paths, list->path_count };
}

void agent_list_free(struct agent_list *list)
{
	agent_list_clear(list);
	for (size_t i = 0; i < list->path_count; i++)
		free(list->paths[i]);
	free(list->paths);
	free(list);
}
