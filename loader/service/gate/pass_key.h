/* The key that signs passes, and its file in the state directory. */
#pragma once

#include "service/daemon.h"
#include "service/job.h"

struct pass_key_file {
	struct daemon *daemon;
	__u8 stored[TOKEN_KEY_BYTES]; /* zeros if the file has none */
	__u8 storing[TOKEN_KEY_BYTES];
	struct job *job;
	struct error failure; /* of the last attempt to store it, or no text */
};

/* Sets daemon->pass_key: from the state directory, or else from the interface's state. */
void pass_key_load(struct pass_key_file *file, struct daemon *daemon);

/* Starts to store daemon->pass_key, unless the file has it. After a failure, call it again. */
void pass_key_store(struct pass_key_file *file);
