/* Small files of JSON about what has happened. They are kept even with no state directory. */
#pragma once

#include <jansson.h>
#include <limits.h>

#include "base/error.h"

#define DEFAULT_HISTORY_DIRECTORY "/var/lib/xdplimit"

/* @state_directory may be NULL. */
const char *history_directory(const char *state_directory);

/* The directory's entry for one interface, such as eth0.attacks. */
struct history_path {
	char text[PATH_MAX];
};

struct history_path history_path(const char *state_directory, const char *ifname,
				 const char *suffix);

/* Replaces the file whole, and makes the directories that it needs. Takes the reference. */
int history_write(const char *path, json_t *json, struct error *err);

/* Returns -EINVAL for a file that is damaged. */
int history_read(const char *path, json_t **json, struct error *err);
