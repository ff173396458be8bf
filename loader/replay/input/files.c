/* Files of either kind to one feed. */
#include <errno.h>
#include <string.h>

#include "replay/input/input.h"

static int check_kind(const struct input *input, const struct feed *feed,
		      const struct feed_options *options, struct error *err)
{
	bool is_log = input->kind == INPUT_TEXT;

	if (feed && feed->of_requests != is_log)
		return error_set(err, -EINVAL,
				 "%s is %s capture, unlike the files before it: give captures or "
				 "logs, not both",
				 input->name, is_log ? "not a" : "a");
	if (is_log && options->to_count)
		return error_set(err, -EINVAL, "%s is not a capture, and --to needs one",
				 input->name);
	return 0;
}

static int add_file(const char *path, int count, const struct feed_options *options,
		    struct feed **feed, struct error *err)
{
	struct input *input;
	int ret = input_open(path, &input, err);

	/* Rotation leaves empty files among the others. */
	if (ret || input->kind == INPUT_EMPTY)
		goto out;
	ret = check_kind(input, *feed, options, err);
	if (ret)
		goto out;
	if (input->kind == INPUT_CAPTURE) {
		*feed = *feed ?: merge_feed(count, options);
		return merge_add(*feed, input, err);
	}
	*feed = *feed ?: log_feed(options);
	ret = log_add(*feed, input, err);
out:
	input_free(input);
	return ret;
}

int feed_open_files(const char *const *paths, int count, const struct feed_options *options,
		    struct feed **feed, struct error *err)
{
	int ret = 0, stdins = 0;

	*feed = NULL;
	for (int i = 0; i < count; i++)
		stdins += !strcmp(paths[i], "-");
	if (stdins > 1)
		return error_set(err, -EINVAL, "stdin can be read only once");
	for (int i = 0; i < count && !ret; i++)
		ret = add_file(paths[i], count, options, feed, err);
	if (ret) {
		feed_close(*feed);
		*feed = NULL;
		return ret;
	}
	if (!*feed && count == 1)
		return error_set(err, -EINVAL, "%s is empty", stdins ? "stdin" : paths[0]);
	return *feed ? 0 : error_set(err, -EINVAL, "every file is empty");
}
