/*
 * The portable build's `xdplimit`. It is static, and runs the real program with the loader and the
 * libraries that lie beside it, since an ELF file can name its loader only by a fixed path.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *beside(const char *self, const char *name)
{
	char *path;

	if (asprintf(&path, "%.*s/%s", (int)(strrchr(self, '/') - self), self, name) < 0)
		err(EXIT_FAILURE, "cannot start");
	return path;
}

/* ncurses splits a path at its colons, so such a folder goes by a descriptor's name. */
static char *without_colons(char *folder)
{
	int fd = strchr(folder, ':') ? open(folder, O_PATH) : -1;

	if (fd >= 0 && asprintf(&folder, "/proc/self/fd/%d", fd) < 0)
		err(EXIT_FAILURE, "cannot start");
	return folder;
}

int main(int argc, char **argv)
{
	static char self[PATH_MAX];

	if (!realpath("/proc/self/exe", self))
		err(EXIT_FAILURE, "cannot find its own folder from /proc/self/exe");

	/*
	 * The process is named after the loader's file. $ORIGIN is the program's folder, whose own
	 * name might hold a colon and be taken for a list.
	 */
	char *loader[] = { beside(self, "lib/loader/xdplimit"), "--inhibit-cache", "--library-path",
			   "$ORIGIN", beside(self, "lib/xdplimit") };
	size_t count = sizeof(loader) / sizeof(*loader);
	char **args = calloc(count + argc + 1, sizeof(*args));

	if (!args || setenv("XDPLIMIT_LAUNCHER", self, 1) ||
	    setenv("LIBXDP_OBJECT_PATH", beside(self, "lib"), 0) ||
	    setenv("TERMINFO_DIRS", without_colons(beside(self, "lib/terminfo")), 0))
		err(EXIT_FAILURE, "cannot start");
	memcpy(args, loader, sizeof(loader));
	for (int i = 1; i < argc; i++)
		args[count++] = argv[i];
	execv(args[0], args);
	err(EXIT_FAILURE, "cannot run %s, which must stay beside this program", args[0]);
}
