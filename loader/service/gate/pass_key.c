#include "service/gate/pass_key.h"

#include "base/util.h"
#include "kernel/state/gate.h"
#include "service/state/durable_file.h"

static const char *key_path(const struct daemon *daemon, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s.pass-key", daemon->state_directory, daemon->ifname);
	return path;
}

bool pass_key_load(struct daemon *daemon)
{
	char path[PATH_MAX];
	FILE *file = daemon->state_directory ? fopen(key_path(daemon, path), "re") : NULL;
	bool stored = file && fread(daemon->pass_key, sizeof(daemon->pass_key), 1, file);

	if (file)
		fclose(file);
	if (!stored)
		gate_derive_key(daemon->inst.gen, daemon->pass_key, sizeof(daemon->pass_key));
	return stored;
}

static void write_key(FILE *file, const void *key)
{
	fwrite(key, TOKEN_KEY_BYTES, 1, file);
}

int pass_key_store(void *daemon)
{
	char path[PATH_MAX];
	struct error err;

	if (!durable_file_write(key_path(daemon, path), write_key,
				((struct daemon *)daemon)->pass_key, &err))
		return 0;
	fprintf(stderr, "xdplimit: %s; a reboot will void the passes\n", err.text);
	return 1;
}
