/* The section `responder`, and the keys for pages that `gate` shares with it. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/endpoint.h"
#include "maps/layout.h"

#define MAX_LISTENERS 4
#define DEFAULT_DIFFICULTY 18
#define MAX_DIFFICULTY 24
#define MAX_PAGE_BYTES 65536
#define DEFAULT_STATUS 429
#define DEFAULT_RETRY_AFTER_MS 5000
#define DEFAULT_PASS_MS 3600000

struct challenge {
	char group[NAME_SIZE]; /* empty for no challenge */
	__u64 for_ms;
	__u32 difficulty; /* leading zero bits of the hash */
	char page[PATH_MAX];
	char domain[128]; /* of a pass; or empty */
};

struct listener {
	char listen[ENDPOINT_SIZE];
	char page[PATH_MAX]; /* absolute; empty for the built-in one */
	__u32 status;
	bool proxy;
	__u64 retry_after_ms;
	struct challenge challenge;
};

struct responder_section {
	struct listener listeners[MAX_LISTENERS];
	int count;
};

/* Whether a socket on @address would keep one of the listeners from binding, or the reverse. */
bool responder_occupies(const struct responder_section *section, const char *address);

struct busy_page {
	size_t size;
	char bytes[MAX_PAGE_BYTES];
};

int responder_read_page(const char *path, struct busy_page *page, struct error *err);

/* Refuses a page that cannot be read. */
int listener_check_pages(const struct listener *listener, struct error *err);
int responder_check_pages(const struct responder_section *section, struct error *err);
