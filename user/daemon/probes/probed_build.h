/*
 * A runtime's build while it has probes. Its file and each process that has loaded it hold a
 * reference. Events name it by its id, which is also the key of its layout in the kernel.
 */
#pragma once

#include <uthash.h>

#include "daemon/services.h"

struct probed_build {
    struct build_set *set;
    struct build *build;
    char *path;
    uint32_t id;
    uint32_t references;
    bool retired; /* its probes are out, or on their way */
    UT_hash_handle hh;
};

/* Set `services`, and leave the rest zero. */
struct build_set {
    const struct services *services;
    struct probed_build *by_id;
    uint32_t last_id;
};

struct probed_build *build_set_find(const struct build_set *set, uint32_t id);
/* The first of `count` consecutive ids that are free. */
uint32_t build_set_free_ids(struct build_set *set, size_t count);
/* Removes the layouts that an earlier daemon left in the kernel, and that are no build's. */
void build_set_prune_layouts(struct build_set *set);

/* Takes the build, and gives BPF its layout. If there is no room, the build gets a refusal. */
struct probed_build *probed_build_new(struct build_set *set, struct build *build, const char *path,
                                      uint32_t id, bool turn);
/* Silences its probes at once. */
void probed_build_retire(struct probed_build *probed);
void probed_build_unref(struct probed_build *probed);

/*
 * Whether the mapping holds the build's probes, and if so where the file is loaded. True for any
 * mapping if the build has no probes.
 */
bool probed_build_bias(const struct probed_build *probed, const struct mapping_info *mapping,
                       uint64_t *ret);
