/* Opening a file that a process maps, and finding the runtimes in it. This can block. */
#pragma once

#include "capture/kernel.h"

typedef VECTOR(const char *) path_list;

struct inspection {
    /* Given. */
    struct kernel *kernel;
    struct target target;
    struct mapping_info mapping;
    const struct kernel_options *options;
    const path_list *probe_under; /* resolved; if empty, any file may be probed */

    /* Found, if there are builds. */
    build_list builds;
    int fd;
    int lease;    /* what file_lease() gave */
    char *path;   /* for people */
    bool foreign; /* reached through another mount namespace */
};

/*
 * Succeeds with no builds for a file that is no runtime or may not be probed. Any failure says
 * nothing about the file, which another process may supply.
 */
int inspection_run(struct inspection *inspection);
/* For a file that is already open as `fd`, and was found fit to probe. */
int inspection_resume(struct inspection *inspection);
void inspection_free(struct inspection *inspection);

/*
 * Takes a read lease, which makes a later writer wait and signals us. Returns 1; 0 if the file
 * system has none; -ETXTBSY if the file is open for writing; or another error.
 */
int file_lease(int fd);
/* Opens a file through a process's own mapping of its code. -ENOENT if it has none. */
int open_mapped_code(struct kernel *kernel, const struct process_id *id,
                     const struct inode_id *inode);
