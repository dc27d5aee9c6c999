/*
 * Probes that outlast the daemon. Under systemd, each probed file and its links are kept in the
 * service's descriptor store, under names that hold all that the next daemon needs to go on.
 */
#pragma once

#include "capture/inspect.h"
#include "capture/uprobe.h"
#include "daemon/services.h"

struct saved_file {
    uint32_t first_id; /* its builds have consecutive ids */
    uint32_t turn;
    struct inode_id inode;
    uint32_t uid, foreign;
    uint32_t digest; /* of its builds, as saved_probes_digest() makes it */
};

/* One set of probes of the file that has the same `first_id` and `turn`. */
struct saved_links {
    uint32_t first_id, turn;
    struct process_id holder;
    uint64_t attached;
    link_list links;
    char *name; /* in the store; NULL if they are not there */
};

/* Adds a build to a digest, which starts as 0, of all that its events' meaning depends on. */
uint32_t saved_probes_digest(uint32_t digest, const struct build *build);
/* Returns its name in the store, or NULL if there is no store. */
char *saved_probes_store_file(const struct saved_file *file, int fd);
void saved_probes_store_links(struct saved_links *links);
/* Takes either kind of name, frees it and clears it. */
void saved_probes_remove(char **name);

/*
 * A file that the daemon before saved, and that still fits. Its receiver takes all that it holds.
 */
struct restored_file {
    struct saved_file saved;
    char *name;
    struct inspection *inspection;
    VECTOR(struct saved_links) sets; /* the vector itself stays the caller's */
};

/* Calls `take` for each such file, and lets go of the others. Returns whether none was let go. */
bool saved_probes_restore(const struct services *services,
                          void (*take)(const struct restored_file *file, void *context),
                          void *context);
