#include "kernel/attach/xdp_hook.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/util.h"
#include "kernel/attach/chain.h"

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
