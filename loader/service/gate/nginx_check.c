#include "service/gate/nginx_check.h"

#include <errno.h>
#include <glob.h>
#include <regex.h>

#include "base/util.h"

#define FILES "/etc/nginx/{nginx.conf,conf.d/*.conf,sites-enabled/*,snippets/*}"

static int count_lines(const char *path, const char *pattern)
{
	FILE *file = fopen(path, "re");
	char line[1024];
	regex_t regex;
	int count = 0;

	if (!file)
		return 0;
	regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB);
	while (fgets(line, sizeof(line), file))
		count += !regexec(&regex, line, 0, NULL, 0);
	regfree(&regex);
	fclose(file);
	return count;
}

int nginx_check(struct error *err)
{
	glob_t found = {};
	int ret = 0;

	glob(FILES, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; !ret && i < found.gl_pathc; i++)
		if (count_lines(found.gl_pathv[i], "^[^#]*satisfy\\s+any") >
		    count_lines(found.gl_pathv[i], "^[^#]*auth_request\\s+off"))
			ret = error_set(err, -EACCES,
					"%s has 'satisfy any', under which the gate's yes lets "
					"everyone in; "
					"write 'auth_request off' beside it",
					found.gl_pathv[i]);
	globfree(&found);
	return ret;
}
