/* The probes of all of one file's builds, for one process or for all: putting them in and out. */
#pragma once

#include "daemon/probes/probed_build.h"
#include "daemon/probes/saved_probes.h"

typedef VECTOR(struct probed_build *) probed_build_list;

/* Its owner fills in the members up to `saved`, and frees it once it is detached. */
struct probe_set {
    struct probed_file *owner;
    const struct services *services;
    const probed_build_list *builds;
    /*
     * The file to attach through, which is borrowed; or -1 for the holder's own mapping of `inode`.
     */
    int file;
    struct inode_id inode;
    bool detail; /* it has the sites with SITE_DETAIL, and is not saved for the next daemon */
    /* Its holder is zero for all processes, and its `attached` is 0 until they are in. */
    struct saved_links saved;

    struct job job;
    bool busy;  /* the job is under way */
    int result; /* of the attach */
    bool unwanted;
    int last_use; /* a descriptor to close once the probes are out, or -1 */
    LIST_ENTRY(probe_set) link;
};

void probe_set_attach(struct probe_set *set, struct pending pending,
                      void (*finish)(struct job *job));
void probe_set_detach(struct probe_set *set, uid_t uid, void (*finish)(struct job *job));

/* For a `finish`. */
static inline struct probe_set *probe_set_finished(struct job *job)
{
    struct probe_set *set = CONTAINER_OF(job, struct probe_set, job);

    set->busy = false;
    return set;
}
