/*
 * One loaded program with its policy and its maps. Some of the maps are its own; the rest it took
 * over from the generation before, and they are the interface's lasting state.
 */
#pragma once

#include "base/error.h"
#include "kernel/attach/iface.h"
#include "maps/control.h"
#include "maps/dynset.h"
#include "maps/flood/floods.h"
#include "maps/manifest.h"
#include "maps/shared_state.h"
#include "maps/sync_state.h"
#include "maps/top_talkers.h"
#include "policy/lists/lists.h"

struct generation {
	int program;
	__u32 id;
	bool chained; /* an extension, which only a dispatcher can run */
	struct policy *policy;
	const char *policy_text;
	const char *version;
	__u64 identity;				  /* of the lasting state */
	struct manifest_iface ifaces[MAX_IFACES]; /* those that it was loaded for */
	__u32 frame_bytes;			  /* the largest of theirs, at that time */
	int nr_limits;				  /* with the fragment bucket */

	/* The rest is for kernel/ alone. */
	struct manifest *manifest;
	int aux_progs[AUX_PROG_COUNT]; /* negative for those that it does not have */
	int maps[MAP_COUNT];
	int rates[LIMIT_COUNT];
	int tables[LIMIT_COUNT];
	int tries[MAX_GROUPS]; /* negative for a group without `map: true` */
	/* Mapped: the program sees each write. */
	struct settings *settings;
	struct dynset_index *dynset_index;
	struct top_talkers *top_talkers;
	struct shared_state *shared_state;
	struct sync_state *sync_state;
	struct control *control;
	struct samples *samples;  /* NULL if it needs migration */
	struct floods *floods;	  /* NULL before layout 3 */
	struct traffic *baseline; /* NULL without `adaptive` */
	struct list_view *lists;  /* see static_lists.h */
};

enum sampling {
	SAMPLE_SOME,
	SAMPLE_ALL,
	SAMPLE_NONE,
};

enum join_state {
	JOIN_NONE,
	JOIN_ATTACHED,
	JOIN_OFF,     /* somebody has emptied its hook */
	JOIN_LOST,    /* it has gone, or has been recreated */
	JOIN_JOINING, /* the next change attaches it, as soon as it exists */
};

/* The interfaces that are joined to some interface, by their places in the manifest. */
struct joined {
	int own_place; /* that one's, where the rest has JOIN_NONE */
	enum join_state states[MAX_IFACES];
	struct iface ifaces[MAX_IFACES]; /* with an ifindex of 0 if there is none of that name */
};

#define for_each_joined(place, joined)                        \
	for (int(place) = 0; (place) < MAX_IFACES; (place)++) \
		if (!(joined)->states[place])                 \
			continue;                             \
		else

/* What to load. */
struct load_opts {
	const struct policy *policy;
	const struct lists *lists;	   /* NULL keeps the running ones, or lists nothing */
	const struct iface *iface;	   /* NULL for a program that is only test-run */
	const struct joined *joined;	   /* the other interfaces, or NULL */
	const struct generation *running;  /* whose state to take over, or NULL */
	const struct generation *fallback; /* which must stay able to run, or NULL */
	__u64 deadline_ns;		   /* for its confirmation, or 0 */
	bool chained;
	bool keep_rates;  /* the running ones, in place of the policy's */
	bool weak_memory; /* order accesses as arm64 needs, even on x86 */
	bool finds_quic;  /* tell QUIC Initials, even if no limit asks */
	bool unoptimised; /* skip the specialiser's passes, to test them */
	enum sampling sampling;
	__u64 simulated_tick_ns; /* if not 0, run on the clock of `simulation` */
};

/*
 * Staging is the slow part. It touches nothing of the running generation's, and needs no lock.
 * Starting does, and makes the result fit to attach. Loading is both.
 */
int generation_stage(const struct load_opts *opts, struct generation **result, struct error *err);
int generation_start(const struct load_opts *opts, const struct generation *gen, struct error *err);
int generation_load(const struct load_opts *opts, struct generation **result, struct error *err);

/* Whether loading @opts would only make another opts->running, but for its lists. */
bool generation_is_current(const struct load_opts *opts);

/* Takes its own reference to @program. -EPROTO if this binary cannot read its layout. */
int generation_open(int program, struct generation **result, struct error *err);
int generation_open_id(__u32 id, struct generation **result, struct error *err);
void generation_close(struct generation *gen);

/* Whether it is of layout 1, which can only be replaced, brought back by an undo, or detached. */
bool generation_needs_migration(const struct generation *gen);

/* The index in @gen, which may be NULL, of the limit that @policy has at @index; or -1. */
int generation_find_limit(const struct generation *gen, const struct policy *policy, int index);
/* Whether a limit of @gen has taken over its buckets from @old. */
bool generation_keeps_table(const struct generation *old, const struct generation *gen, int index);

/* Fails if something that it refers to has gone or been replaced, which loading it again mends. */
int generation_check_whole(const struct generation *gen, struct error *err);

/* The place of that interface among those that @gen was loaded for, or -1. */
int generation_find_iface(const struct generation *gen, __u32 ifindex);

/* CLOCK_MONOTONIC, or the simulation's time. */
__u64 generation_now_ns(const struct generation *gen);

/* What names a group in the kernel's state. Never 0. */
__u64 group_tag(const char *name);

/* Whether @program is one of ours, of any version. @name gets the kernel's name for it. */
bool program_is_ours(int program, char name[BPF_OBJ_NAME_LEN]);

/* A set of enum feature. */
__u32 policy_features(const struct policy *policy);

/* Whether the policy has anything that fragments or odd frames could get around. */
bool policy_is_guarded(const struct policy *policy);

/* The limits as the program numbers them: the policy's, then the fragment bucket if guarded. */
int nr_limits(const struct policy *policy);
const struct limit *limit_at(const struct policy *policy, int index);
/* The name of a policy's limit or a live one, by the number that the program gives. NULL if there
 * is none. */
const char *limit_name(const struct generation *gen, int number);
