/* Replacing a file in one step, so that it is whole after any crash. */
#pragma once

#include <stdio.h>

#include "base/error.h"

int durable_file_write(const char *path, void (*fill)(FILE *file, const void *context),
		       const void *context, struct error *err);
