/*
 * Probes that outlast the daemon. Under systemd, each probed file and its links are kept in the
 * service's descriptor store, under names that hold all that the next daemon needs to go on.
 */
#pragma once

#include "capture/inspect.h"
#include "capture/uprobe.h"
#include "daemon/services.h"

/* What the name of a saved file says. */
struct saved_facts {
    uint32_t first_id; /* its builds have consecutive ids */
    uint32_t turn;
    struct inode_id inode;
    uint32_t uid, foreign;
    uint64_t attached;
    uint32_t digest; /* of its builds, as saved_probes_digest() makes it */
};

/* The names under which one file is in the store. Zero if it is not. */
struct saved_probes {
    char *file_name, *links_name;
};

/* Adds a build to a digest, which starts as 0, of all that its events' meaning depends on. */
uint32_t saved_probes_digest(uint32_t digest, const struct build *build);
void saved_probes_store(struct saved_probes *saved, const struct saved_facts *facts, int fd,
                        const link_list *links);
void saved_probes_remove(struct saved_probes *saved);

/* A file that the daemon before saved, and that still fits. Its receiver takes what it points to.
 */
struct restored_file {
    struct saved_facts facts;
    struct saved_probes saved;
    struct inspection *inspection;
    link_list links;
};

/* Calls `take` for each such file, and lets go of the others. Returns whether none was let go. */
bool saved_probes_restore(const struct services *services,
                          void (*take)(const struct restored_file *file, void *context),
                          void *context);
