/* This is apart because the C library's `struct group` cannot meet the policy's. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define USER_SEARCH_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Takes that user's groups, and a new environment for it. Refuses root, by whatever name. */
int user_prepare(const char *name, uid_t *uid, gid_t *gid, struct error *err);
