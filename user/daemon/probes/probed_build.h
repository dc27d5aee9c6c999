/*
 * A runtime's build while it has probes. Its file and each process that has loaded it hold a
 * reference. Events name it by its id, which is also the key of its layout in the kernel.
 */
#pragma once

#include <uthash.h>

#include "daemon/services.h"

struct probed_build {
    struct build_set *set;
    struct probed_file *file; /* NULL once its probes are out for good, or on their way */
    struct build *build;
    char *path;
    uint32_t id;
    uint32_t references;
    UT_hash_handle hh;
};

/* A process was seen to map part of a file. */
struct sighting {
    struct task_info task;
    struct mapping_info mapping;
    /*
     * If the mapping is not code: the nameless code next to it, which may be a copy of the file's.
     */
    uint64_t copy_start, copy_end;
    uint64_t since; /* when the look at its mappings was asked for */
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

/* Whether the sighting is of the build's code, and if so where the file is loaded. */
bool probed_build_bias(const struct probed_build *probed, const struct sighting *sighting,
                       uint64_t *ret);

static inline bool build_has_probes(const struct build *build)
{
    return build_is_supported(build) && build->sites.count;
}

/* Its code is followed, by probes or else by polling. */
static inline bool build_is_followed(const struct build *build)
{
    return build_has_probes(build) || (build_is_supported(build) && build->unhooked.text[0]);
}
