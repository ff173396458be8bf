#include "service/gate/pass_key.h"

#include <string.h>

#include "kernel/state/gate.h"
#include "service/state/durable_file.h"

static const char *key_path(const struct daemon *daemon, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s.pass-key", daemon->state_directory, daemon->ifname);
	return path;
}

void pass_key_load(struct pass_key_file *file, struct daemon *daemon)
{
	char path[PATH_MAX];
	FILE *in = daemon->state_directory ? fopen(key_path(daemon, path), "re") : NULL;

	*file = (struct pass_key_file){ daemon };
	if (in && fread(daemon->pass_key, TOKEN_KEY_BYTES, 1, in))
		memcpy(file->stored, daemon->pass_key, TOKEN_KEY_BYTES);
	else
		gate_derive_key(daemon->inst.gen, daemon->pass_key, TOKEN_KEY_BYTES);
	if (in)
		fclose(in);
}

static void write_key(FILE *out, const void *key)
{
	fwrite(key, TOKEN_KEY_BYTES, 1, out);
}

static int store(void *context)
{
	const struct pass_key_file *file = context;
	char path[PATH_MAX];
	struct error err;
	int ret = durable_file_write(key_path(file->daemon, path), write_key, file->storing, &err);

	if (ret)
		error_set(&err, ret, "%s; a reboot would void the passes", err.text);
	return job_status_if_new(ret, &err, &file->failure);
}

static void on_stored(void *context, int status, const char *output)
{
	struct pass_key_file *file = context;

	job_note_failure(&file->failure, status, output);
	if (!status)
		memcpy(file->stored, file->storing, TOKEN_KEY_BYTES);
}

void pass_key_store(struct pass_key_file *file)
{
	const struct daemon *daemon = file->daemon;

	if (!daemon->state_directory || file->job)
		return;
	if (!memcmp(file->stored, daemon->pass_key, TOKEN_KEY_BYTES)) {
		file->failure.text[0] = '\0';
		return;
	}
	memcpy(file->storing, daemon->pass_key, TOKEN_KEY_BYTES);
	job_start(&file->job, daemon->loop, store, on_stored, file);
}
