/* The tries of groups with `map: true`, which other programs fill. They outlast generations. */
#pragma once

#include "kernel/generation.h"

struct bpf_object;

/* Hands the loaded @object a trie for each such group: the one that it had, or else a new one. */
int group_tries_link(const struct load_opts *opts, const struct bpf_object *object);

/* Its descriptor, or -1. @gen may be NULL. */
int group_trie_named(const struct generation *gen, const char *name);

/* The groups whose tries hold @host. */
__u32 group_tries_find(const struct generation *gen, struct address host, bool ipv6);

/* Whether an IPv6 prefix covers IPv4, since the hole that the trie began with is gone. */
bool group_trie_spans_ipv4(const struct generation *gen, int group);

/* Its entries, without that hole. */
size_t group_trie_count(const struct generation *gen, int group);
