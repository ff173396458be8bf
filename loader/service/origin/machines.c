#include "service/origin/machines.h"

#include "base/util.h"

#define ENDING(text, use)                   \
	{                                   \
		text, sizeof(text) - 1, use \
	}

static const struct {
	const char *text;
	size_t length;
	enum machine_use use;
} endings[] = {
	ENDING("/robots.txt", MACHINE_ROBOTS),
	ENDING("/info/refs", MACHINE_GIT),
	ENDING("/git-upload-pack", MACHINE_GIT),
	ENDING("/git-receive-pack", MACHINE_GIT),
	ENDING("/feed", MACHINE_FEED),
	ENDING("/feed.php", MACHINE_FEED),
	ENDING("/feed.json", MACHINE_FEED),
	ENDING("/rss", MACHINE_FEED),
	ENDING("/rss.php", MACHINE_FEED),
	ENDING("/atom", MACHINE_FEED),
	ENDING(".rss", MACHINE_FEED),
	ENDING(".atom", MACHINE_FEED),
	ENDING("feed.xml", MACHINE_FEED),
	ENDING("rss.xml", MACHINE_FEED),
	ENDING("atom.xml", MACHINE_FEED),
	ENDING("/index.xml", MACHINE_FEED),
};

static bool starts_with(struct slice text, const char *start)
{
	return text.length >= strlen(start) && !memcmp(text.text, start, strlen(start));
}

static bool holds(struct slice text, const char *part)
{
	return text.length && memmem(text.text, text.length, part, strlen(part));
}

enum machine_use machine_use_of(const struct request_text *text)
{
	struct slice path = text->path;

	if (starts_with(path, "/.well-known/"))
		return MACHINE_WELL_KNOWN;
	if (starts_with(path, "/sitemap"))
		return MACHINE_ROBOTS;
	if (starts_with(path, "/feeds/") || starts_with(text->query, "feed="))
		return MACHINE_FEED;
	if (holds(path, ".git/"))
		return MACHINE_GIT;
	if (path.length && path.text[path.length - 1] == '/')
		path.length--;
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (path.length >= endings[i].length &&
		    !memcmp(path.text + path.length - endings[i].length, endings[i].text,
			    endings[i].length))
			return endings[i].use;
	return MACHINE_NONE;
}
