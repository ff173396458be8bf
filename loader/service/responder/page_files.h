/*
 * The operator's pages, on their way from the daemon to the worker of the gate or the responder.
 * The daemon keeps copies in memory, so a worker that restarts needs no file.
 */
#pragma once

#include "service/responder/pages.h"
#include "service/worker.h"

/* To the worker. A file's copy rides on it, unless the page is the built-in one. */
struct page_message {
	__u32 listener;
	__u32 kind;
};

struct page_files {
	int copies[PAGE_KINDS]; /* -1 for a built-in page */
};

#define PAGE_FILES_NONE ((struct page_files){ { -1, -1 } })

/* A page that cannot be read keeps the copy that it had. */
int page_files_read(struct page_files *files, const struct listener *listener, struct error *err);
/* Sends every kind, in order. */
void page_files_send(const struct page_files *files, int listener, struct worker *worker);
void page_files_close(struct page_files *files);
