#include "service/state/last_good.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/util.h"
#include "kernel/state/control.h"
#include "kernel/state/static_lists.h"
#include "service/state/durable_file.h"

#define MAGIC "xdplimit policy1"
#define MAX_RANGES (3ULL * MAX_LIST_ENTRIES)

/* The policy's text follows, then the IPv4 and the IPv6 ranges. All is in this host's byte order.
 */
struct header {
	char magic[sizeof(MAGIC) - 1];
	__u8 digest[DIGEST_BYTES]; /* of all that follows it */
	__u8 unconfirmed[DIGEST_BYTES];
	__u64 text_bytes, ipv4_count, ipv6_count;
	__u64 entries[MAX_GROUPS];
};

struct contents {
	struct header header;
	char *text;
	struct lists *lists;
};

static void digest_of(const struct contents *contents, __u8 digest[DIGEST_BYTES])
{
	const struct header *header = &contents->header;
	crypto_generichash_state state;

	crypto_generichash_init(&state, NULL, 0, DIGEST_BYTES);
	crypto_generichash_update(&state,
				  (const __u8 *)header + offsetof(struct header, unconfirmed),
				  sizeof(*header) - offsetof(struct header, unconfirmed));
	crypto_generichash_update(&state, (const __u8 *)contents->text, header->text_bytes);
	crypto_generichash_update(&state, (const __u8 *)contents->lists->ipv4,
				  header->ipv4_count * sizeof(struct range4));
	crypto_generichash_update(&state, (const __u8 *)contents->lists->ipv6,
				  header->ipv6_count * sizeof(struct range6));
	crypto_generichash_final(&state, digest, DIGEST_BYTES);
}

static void write_contents(FILE *file, const void *context)
{
	const struct contents *contents = context;

	fwrite(&contents->header, sizeof(contents->header), 1, file);
	fwrite(contents->text, 1, contents->header.text_bytes, file);
	fwrite(contents->lists->ipv4, sizeof(struct range4), contents->header.ipv4_count, file);
	fwrite(contents->lists->ipv6, sizeof(struct range6), contents->header.ipv6_count, file);
}

static bool read_contents(FILE *file, struct contents *contents)
{
	struct header *header = &contents->header;
	struct lists *lists = contents->lists;
	__u8 digest[DIGEST_BYTES];

	if (!fread(header, sizeof(*header), 1, file) ||
	    memcmp(header->magic, MAGIC, sizeof(header->magic)) != 0 ||
	    header->text_bytes > 2ULL * POLICY_MAX_BYTES || header->ipv4_count - 1 > MAX_RANGES ||
	    header->ipv6_count - 1 > MAX_RANGES)
		return false;
	contents->text = must(calloc(1, header->text_bytes + 1));
	*lists = (struct lists){ must(calloc(header->ipv4_count, sizeof(struct range4))),
				 must(calloc(header->ipv6_count, sizeof(struct range6))),
				 header->ipv4_count, header->ipv6_count };
	for (int i = 0; i < MAX_GROUPS; i++)
		lists->entries[i] = header->entries[i];
	if (!fread(contents->text, header->text_bytes, 1, file) ||
	    !fread(lists->ipv4, lists->ipv4_count * sizeof(struct range4), 1, file) ||
	    !fread(lists->ipv6, lists->ipv6_count * sizeof(struct range6), 1, file))
		return false;
	digest_of(contents, digest);
	return !memcmp(digest, header->digest, DIGEST_BYTES);
}

/* Free contents->text and contents->lists whatever it returns. */
static int read_file(const char *path, struct contents *contents, struct error *err)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	FILE *file;
	bool whole;

	if (fd < 0)
		return error_system(err, -errno, "cannot open %s", path);
	file = must(fdopen(fd, "r"));
	whole = read_contents(file, contents);
	fclose(file);
	return whole ? 0 : error_set(err, -EINVAL, "%s is damaged", path);
}

static bool is_saved(const char *path, const struct header *header)
{
	struct contents old = { .lists = &(struct lists){} };
	struct error ignored;
	bool same = !read_file(path, &old, &ignored) &&
		    !memcmp(old.header.digest, header->digest, DIGEST_BYTES);

	free(old.text);
	lists_free(old.lists);
	return same;
}

static void path_of(const char *directory, const char *ifname, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/%s.policy", directory, ifname);
}

int last_good_write(const char *directory, const char *ifname, __u32 program_id, struct error *err)
{
	struct contents contents = { .header.magic = MAGIC, .lists = &(struct lists){} };
	struct header *header = &contents.header;
	struct generation *gen = NULL;
	char path[PATH_MAX];
	int ret = generation_open_id(program_id, &gen, err)
			  ?: static_lists_read(gen, contents.lists, err);

	path_of(directory, ifname, path);
	if (!ret) {
		contents.text = (char *)gen->policy_text;
		control_read_unconfirmed(gen, header->unconfirmed);
		header->text_bytes = strlen(contents.text);
		header->ipv4_count = contents.lists->ipv4_count;
		header->ipv6_count = contents.lists->ipv6_count;
		for (int i = 0; i < MAX_GROUPS; i++)
			header->entries[i] = contents.lists->entries[i];
		digest_of(&contents, header->digest);
		mkdir(directory, 0700);
		if (!is_saved(path, header))
			ret = durable_file_write(path, write_contents, &contents, err);
	}
	lists_free(contents.lists);
	generation_close(gen);
	return ret;
}

int last_good_read(const char *directory, const char *ifname, struct last_good *saved,
		   struct error *err)
{
	struct contents contents = { .lists = &saved->lists };
	char path[PATH_MAX];
	int ret;

	*saved = (struct last_good){};
	path_of(directory, ifname, path);
	ret = read_file(path, &contents, err)
		      ?: policy_parse(contents.text, contents.header.text_bytes, path, "/",
				      &saved->policy, err);
	memcpy(saved->unconfirmed, contents.header.unconfirmed, DIGEST_BYTES);
	free(contents.text);
	return ret;
}

void last_good_free(struct last_good *saved)
{
	policy_free(saved->policy);
	lists_free(&saved->lists);
}

bool last_good_key_update(struct last_good_key *key, const struct generation *gen)
{
	struct last_good_key now = { gen->id }, old = *key;
	struct list_header lists;
	struct error ignored;

	static_lists_header(gen, &lists, &ignored);
	memcpy(now.lists, lists.digest, DIGEST_BYTES);
	control_read_unconfirmed(gen, now.unconfirmed);
	*key = now;
	return memcmp(&old, &now, sizeof(now)) != 0;
}
