#include "kernel/attach/xdp_hook.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <xdp/libxdp.h>
#include <xdp/prog_dispatcher.h>

#include "base/util.h"
#include "kernel/attach/pins.h"
#include "kernel/bpf_util.h"

/* In libxdp's own object, which it also uses to try extensions out. */
#define STAND_IN "xdp_pass"
#define READ_ATTEMPTS 8

/*
 * Sharing the hook through libxdp's dispatcher. libxdp can add a program or remove one, but not
 * both in one step. So for a moment the dispatcher calls two generations, and shared_state.active
 * says which of them acts: writing that is the commit point.
 */
struct chain {
	struct xdp_multiprog *dispatcher;
	struct xdp_program *ours[MAX_DISPATCHER_ACTIONS];
	int count;
};

static int print_cb(enum libxdp_print_level level, const char *format, va_list args)
{
	return getenv("XDPLIMIT_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

static void capture_logs(void)
{
	bpf_log_capture();
	libxdp_set_print(print_cb);
}

/*
 * libxdp would load the program only as it attaches it, before its maps are filled, and would take
 * the whole hook if the kernel refused an extension. One that is already loaded it can only chain.
 * The verifier needs some function for it to replace, and later accepts any of the same type.
 */
int chain_load(struct bpf_object *object, struct bpf_program *program)
{
	LIBBPF_OPTS(xdp_program_opts, opts, .find_filename = "xdp-dispatcher.o",
		    .prog_name = STAND_IN);
	struct xdp_program *stand_in;
	struct bpf_object *host;
	int ret;

	capture_logs();
	stand_in = xdp_program__create(&opts);
	ret = (int)libxdp_get_error(stand_in);
	if (ret)
		return ret;
	host = xdp_program__bpf_obj(stand_in);
	bpf_program__set_type(program, BPF_PROG_TYPE_EXT);
	bpf_program__set_expected_attach_type(program, 0);
	ret = bpf_object__load(host);
	if (!ret) {
		int target = bpf_program__fd(bpf_object__find_program_by_name(host, STAND_IN));

		ret = bpf_program__set_attach_target(program, target, STAND_IN)
			      ?: bpf_object__load(object);
	}
	xdp_program__close(stand_in);
	return ret;
}

/* A dispatcher that is replaced while it is being read loses its pins, and looks like none. */
static struct xdp_multiprog *dispatcher_open(const struct iface *iface)
{
	__u32 id = 0, last_id;

	capture_logs();
	for (int i = 0; i < READ_ATTEMPTS; i++) {
		struct xdp_multiprog *found = xdp_multiprog__get_from_ifindex((int)iface->ifindex);

		if (libxdp_get_error(found))
			break;
		if (!xdp_multiprog__is_legacy(found))
			return found;
		last_id = id;
		id = xdp_program__id(xdp_multiprog__main_prog(found));
		xdp_multiprog__close(found);
		if (id == last_id)
			break;
	}
	return NULL;
}

/* Lists our programs, but for the one with @except_id. Close chain->dispatcher. */
static void chain_read(const struct iface *iface, __u32 except_id, struct chain *chain)
{
	struct xdp_program *program = NULL;

	*chain = (struct chain){ .dispatcher = dispatcher_open(iface) };
	while (chain->dispatcher &&
	       (program = xdp_multiprog__next_prog(program, chain->dispatcher)))
		if (!strcmp(xdp_program__name(program), PROGRAM_NAME) &&
		    xdp_program__id(program) != except_id)
			chain->ours[chain->count++] = program;
}

static bool is_active(int program)
{
	struct generation *gen = NULL;
	struct error ignored;
	bool active = !generation_open(program, &gen, &ignored) &&
		      gen->shared_state->active[0] == gen->manifest->generation;

	generation_close(gen);
	return active;
}

/* Whether the hook holds a dispatcher. Sets *program to our active one in it, or -1. */
static bool chain_find(const struct iface *iface, int *program)
{
	struct chain chain;
	int last;

	chain_read(iface, 0, &chain);
	last = chain.count - 1;
	while (last > 0 && !is_active(xdp_program__fd(chain.ours[last])))
		last--;
	*program = last < 0 ? -1 : bpf_prog_get_fd_by_id(xdp_program__id(chain.ours[last]));
	xdp_multiprog__close(chain.dispatcher);
	return chain.dispatcher;
}

/*
 * A packet that was between the two generations as its word changed would meet both or neither. So
 * each CPU's word is written from that CPU, where no packet is then under way. CPUs that this
 * process is kept off may be kept busy too, and are not waited for.
 */
static void activate(const struct generation *gen)
{
	volatile __u32 *active = gen->shared_state->active;
	cpu_set_t allowed = {}, one;
	bool moved = false;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	for (int cpu = 0; cpu < ACTIVE_CPUS; cpu++) {
		if (active[cpu] == gen->manifest->generation)
			continue;
		if (CPU_ISSET(cpu, &allowed)) {
			CPU_ZERO(&one);
			CPU_SET(cpu, &one);
			moved |= !sched_setaffinity(0, sizeof(one), &one);
		}
		active[cpu] = gen->manifest->generation;
	}
	if (moved)
		sched_setaffinity(0, sizeof(allowed), &allowed);
}

static int remove_others(struct iface *iface, __u32 except_id, struct error *err)
{
	struct chain chain;
	int ret = 0;

	chain_read(iface, except_id, &chain);
	if (chain.count)
		ret = xdp_program__detach_multi(chain.ours, chain.count, (int)iface->ifindex,
						xdp_multiprog__attach_mode(chain.dispatcher), 0);
	xdp_multiprog__close(chain.dispatcher);
	/* Not -EEXIST, which would say that the hook is someone else's. */
	if (ret)
		return error_set(err, -EIO, "%s: cannot take a program out of the dispatcher: %s",
				 iface->name, bpf_log_reason(ret));
	iface_query(iface);
	return 0;
}

int chain_settle(struct iface *iface, const struct generation *gen, struct error *err)
{
	activate(gen);
	return remove_others(iface, gen->id, err);
}

int chain_leave(struct iface *iface, struct error *err)
{
	return remove_others(iface, 0, err);
}

/* Adds @gen, with a dispatcher if there is none, in place of any other generation. */
static int chain_put(struct iface *iface, enum mode mode, const struct generation *gen,
		     struct error *err)
{
	enum xdp_attach_mode libxdp_mode = mode == MODE_NATIVE ? XDP_MODE_NATIVE : XDP_MODE_SKB;
	struct xdp_program *program;
	struct error ignored;
	int ret;

	capture_logs();
	program = xdp_program__from_fd(gen->program);
	ret = (int)libxdp_get_error(program)
		      ?: xdp_program__attach(program, (int)iface->ifindex, libxdp_mode, 0);
	xdp_program__close(program);
	if (ret == -E2BIG)
		return error_set(err, ret, "the dispatcher is full: it takes %d programs",
				 MAX_DISPATCHER_ACTIONS);
	if (ret)
		return error_set(err, ret, "libxdp cannot attach in %s mode: %s", mode_name(mode),
				 bpf_log_reason(ret));
	/* If the old one cannot be removed it only stands by, and the next command tries again. */
	chain_settle(iface, gen, &ignored);
	return 0;
}

/* Another namespace may have an interface with this index, and the same bpffs. */
static bool was_loaded_for(const char *pin, const struct iface *iface)
{
	char name[BPF_OBJ_NAME_LEN];
	struct generation *gen = NULL;
	int program = bpf_obj_get(pin);
	struct error ignored;
	bool ours = program >= 0 && program_is_ours(program, name) &&
		    !generation_open(program, &gen, &ignored) &&
		    gen->manifest->netns_cookie == iface->netns_cookie;

	generation_close(gen);
	close_fd(&program);
	return ours;
}

/* libxdp_clean_references() knows no namespaces, and would take their live dispatchers apart. */
void chain_sweep(const struct iface *iface)
{
	char path[PATH_MAX];
	glob_t pins = {};

	snprintf(path, sizeof(path), "%s/xdp/dispatch-%u-*/prog?-prog",
		 getenv(XDP_BPFFS_ENVVAR) ?: DEFAULT_BPFFS, iface->ifindex);
	glob(path, 0, NULL, &pins);
	for (size_t i = 0; i < pins.gl_pathc; i++) {
		const char *pin = pins.gl_pathv[i];

		if (!was_loaded_for(pin, iface))
			continue;
		snprintf(path, sizeof(path), "%.*slink", (int)(strlen(pin) - strlen("prog")), pin);
		unlink(path);
		unlink(pin);
		rmdir(dirname(path));
	}
	globfree(&pins);
}

int xdp_hook_open(const struct iface *iface, int *program, struct error *err)
{
	char name[BPF_OBJ_NAME_LEN];

	*program = iface->program_id ? bpf_prog_get_fd_by_id(iface->program_id) : -1;
	if (!iface->program_id)
		return 0;
	if (*program < 0)
		return error_system(err, *program, "%s: cannot open its XDP program", iface->name);
	if (program_is_ours(*program, name))
		return 0;
	close_fd(program);
	if (chain_find(iface, program))
		return 0;
	return error_set(
		err, -EEXIST,
		"%s: another XDP program is attached (%s, id %u); stop what owns it, or run "
		"'ip link set %s xdp%s off'",
		iface->name, name, iface->program_id, iface->name,
		iface->mode == MODE_GENERIC ? "generic" : "");
}

/* Either may be NULL. */
static int swap(struct iface *iface, enum mode mode, const struct generation *old,
		const struct generation *new, struct error *err)
{
	if ((old && old->chained) || (new != NULL &&new->chained))
		return new ? chain_put(iface, mode, new, err) : chain_leave(iface, err);
	return iface_swap(iface, mode, old ? old->program : -1, new ? new->program : -1, err);
}

/* The kernel holds no program in both modes at once, so this swap alone has a gap. */
static int change_mode(struct iface *iface, enum mode mode, int old, int new, struct error *err)
{
	enum mode old_mode = iface->mode;
	struct error ignored;
	int ret = iface_swap(iface, old_mode, old, -1, err);

	if (ret)
		return ret;
	ret = iface_swap(iface, mode, -1, new, err);
	if (ret)
		iface_swap(iface, old_mode, -1, old, &ignored);
	return ret;
}

int xdp_hook_swap(struct iface *iface, enum mode mode, const struct generation *old,
		  const struct generation *new, struct error *fell_back, struct error *err)
{
	if (!new || (iface->program_id && (mode == MODE_AUTO || mode == iface->mode)))
		return swap(iface, iface->mode, old, new, err);
	if (old)
		return change_mode(iface, mode, old->program, new->program, err);
	if (mode != MODE_AUTO)
		return swap(iface, mode, NULL, new, err);
	if (!swap(iface, MODE_NATIVE, NULL, new, fell_back))
		return 0;
	return swap(iface, MODE_GENERIC, NULL, new, err);
}
