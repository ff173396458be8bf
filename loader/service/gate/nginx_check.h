/* A look at nginx's files, for the one mistake that would open what a password guards. */
#pragma once

#include "base/error.h"

/* Fails, naming the file, if one has more of `satisfy any` than of `auth_request off`. */
int nginx_check(struct error *err);
