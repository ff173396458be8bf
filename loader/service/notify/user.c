#include "service/notify/user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

int user_prepare(const char *name, uid_t *uid, gid_t *gid, struct error *err)
{
	const struct passwd *user = getpwnam(name);

	if (!user)
		return error_set(err, -ENOENT, "there is no user named %s", name);
	if (!user->pw_uid)
		return error_set(err, -EPERM, "the user %s is root", name);
	*uid = user->pw_uid;
	*gid = user->pw_gid;
	clearenv();
	setenv("PATH", USER_SEARCH_PATH, 1);
	setenv("LANG", "C.UTF-8", 1);
	setenv("USER", name, 1);
	setenv("HOME", user->pw_dir, 1);
	if (initgroups(name, *gid))
		return error_system(err, -errno, "cannot take the groups of %s", name);
	return 0;
}
