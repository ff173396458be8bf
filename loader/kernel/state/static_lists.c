#include "kernel/state/static_lists.h"

#include <errno.h>
#include <string.h>

#include "base/util.h"
#include "kernel/bpf_util.h"
#include "kernel/load/layout1.h"

/* An image in its map. */
struct list_view {
	int map;
	__u32 id;
	struct list_header *image;
	size_t bytes;
	bool staged; /* the program does not have it yet */
};

struct list_view *list_view_new(void)
{
	struct list_view *view = must(calloc(1, sizeof(*view)));

	view->map = -1;
	return view;
}

static void view_close(struct list_view *view)
{
	array_unmap(view->image, view->bytes);
	close_fd(&view->map);
	*view = (struct list_view){ .map = -1 };
}

void list_view_free(struct list_view *view)
{
	view_close(view);
	free(view);
}

/* Takes over @map, which may be a negative errno. */
static int view_open(struct list_view *view, int map)
{
	struct bpf_map_info info = {};
	__u32 len = sizeof(info);
	int ret = map < 0 ? map : bpf_obj_get_info_by_fd(map, &info, &len);

	view_close(view);
	view->map = map;
	view->bytes = (size_t)info.max_entries * LIST_PAGE_BYTES;
	if (!ret && !(view->image = array_map(map, view->bytes)))
		ret = -errno;
	view->id = ret ? 0 : info.id;
	return ret;
}

static int view_create(struct list_view *view, const struct lists *lists)
{
	LIBBPF_OPTS(bpf_map_create_opts, opts, .map_flags = BPF_F_INNER_MAP | BPF_F_MMAPABLE);
	struct list_header header;
	size_t pages = list_image_plan(lists, &header) / LIST_PAGE_BYTES;
	int ret = view_open(view, bpf_map_create(BPF_MAP_TYPE_ARRAY, "list_image", sizeof(__u32),
						 LIST_PAGE_BYTES, pages, &opts));

	if (!ret)
		list_image_write(lists, &header, view->image);
	return ret;
}

static int view_convert(const struct generation *gen)
{
	struct lists lists;
	int ret = layout1_read_lists(gen, &lists) ?: view_create(gen->lists, &lists);

	lists_free(&lists);
	return ret;
}

/* Makes gen->lists the image that the program searches now. Another may replace it meanwhile. */
static int view_refresh(const struct generation *gen, struct error *err)
{
	__u32 key = 0, id;
	int ret;

	if (gen->lists->staged)
		return 0;
	if (gen->manifest->layout == 1) {
		ret = gen->lists->id ? 0 : view_convert(gen);
	} else {
		while (!(ret = bpf_map_lookup_elem(gen->maps[MAP_LISTS], &key, &id)) &&
		       id != gen->lists->id &&
		       (ret = view_open(gen->lists, bpf_map_get_fd_by_id(id))) == -ENOENT)
			continue;
	}
	return ret ? error_system(err, ret, "cannot read the lists") : 0;
}

/*
 * The update of a map of maps returns once no packet is left that saw the old entry, and so none
 * that saw the old prefilter. If the process is killed here, lookups are only slower.
 */
static int install(const struct generation *gen, const struct list_view *view)
{
	struct list_prefilter *prefilter =
		array_map(gen->maps[MAP_LIST_PREFILTER], sizeof(*prefilter));
	__u32 key = 0;
	int ret;

	if (!prefilter)
		return -errno;
	__atomic_store_n(&prefilter->shift, 0, __ATOMIC_SEQ_CST);
	ret = bpf_map_update_elem(gen->maps[MAP_LISTS], &key, &view->map, BPF_ANY);
	if (!ret)
		list_prefilter_write(view->image, prefilter);
	array_unmap(prefilter, sizeof(*prefilter));
	return ret;
}

int static_lists_stage(const struct generation *gen, const struct lists *lists, struct error *err)
{
	const struct lists none = { &(struct range4){}, &(struct range6){}, 1, 1 };
	int ret = gen->policy->group_count ? view_create(gen->lists, lists ?: &none) : 0;

	gen->lists->staged = gen->policy->group_count && !ret;
	return ret ? error_system(err, ret, "cannot write the lists") : 0;
}

int static_lists_install(const struct generation *gen, struct error *err)
{
	int ret = gen->lists->staged ? install(gen, gen->lists) : 0;

	gen->lists->staged = false;
	return ret ? error_system(err, ret, "cannot write the lists") : 0;
}

int static_lists_inherit(const struct generation *gen, const struct generation *from,
			 struct error *err)
{
	int ret;

	if (!gen->policy->group_count || !from->policy->group_count)
		return static_lists_stage(gen, NULL, err) ?: static_lists_install(gen, err);
	ret = view_refresh(from, err);
	if (ret)
		return ret;
	ret = install(gen, from->lists);
	return ret ? error_system(err, ret, "cannot write the lists") : 0;
}

int static_lists_header(const struct generation *gen, struct list_header *header, struct error *err)
{
	int ret = gen->policy->group_count ? view_refresh(gen, err) : 0;

	*header = !ret && gen->lists->image ? *gen->lists->image : (struct list_header){};
	return ret;
}

int static_lists_read(const struct generation *gen, struct lists *lists, struct error *err)
{
	struct list_header header;
	int ret = static_lists_header(gen, &header, err);
	__u32 count4 = header.families[0].nr_ranges, count6 = header.families[1].nr_ranges;
	const char *image = (const char *)gen->lists->image;

	*lists = (struct lists){ must(calloc(count4 + 1, sizeof(*lists->ipv4))),
				 must(calloc(count6 + 1, sizeof(*lists->ipv6))), MAX(count4, 1),
				 MAX(count6, 1) };
	if (count4) {
		memcpy(lists->ipv4, image + header.families[0].ranges_offset,
		       count4 * sizeof(*lists->ipv4));
		memcpy(lists->ipv6, image + header.families[1].ranges_offset,
		       count6 * sizeof(*lists->ipv6));
	}
	for (int i = 0; i < MAX_GROUPS; i++)
		lists->entries[i] = header.entries[i];
	return ret;
}

static bool prefilter_is_on(const struct generation *gen)
{
	__u64 *shift = array_map(gen->maps[MAP_LIST_PREFILTER], sizeof(*shift));
	bool on = shift && *shift;

	array_unmap(shift, sizeof(*shift));
	return on;
}

bool static_lists_are(const struct generation *gen, const struct lists *lists)
{
	struct list_header running, wanted;
	struct error ignored;

	if (!gen->policy->group_count)
		return true;
	list_image_plan(lists, &wanted);
	return !static_lists_header(gen, &running, &ignored) &&
	       !memcmp(running.digest, wanted.digest, DIGEST_BYTES) && prefilter_is_on(gen);
}

int static_lists_coverage(const struct generation *gen, const struct range *range,
			  struct coverage *coverage, struct error *err)
{
	struct list_header header;
	int ret = static_lists_header(gen, &header, err);
	__u32 count = header.families[range->ipv6].nr_ranges, at = 0;
	const struct list_header *image = gen->lists->image;

	*coverage = (struct coverage){ .all = count ? ~0 : 0 };
	for (__u32 end = count; end - at > 1;) {
		__u32 middle = at + (end - at) / 2;

		if (address_compare(list_image_range(image, range->ipv6, middle).first,
				    range->first) <= 0)
			at = middle;
		else
			end = middle;
	}
	for (; at < count; at++) {
		struct range6 it = list_image_range(image, range->ipv6, at);

		if (address_compare(it.first, range->last) > 0)
			break;
		coverage->all &= it.groups;
		coverage->any |= it.groups;
	}
	return ret;
}
