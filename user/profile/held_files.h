/*
 * The executables and libraries of the processes that are being recorded, kept open so that neither
 * an upgrade nor a container's end takes them away. Those that may go are copied beside the images.
 */
#pragma once

#include "profile/address_space.h"
#include "profile/own_names.h"
#include "target/process_scope.h"
#include "target/target.h"

struct held_file {
    char *path; /* as its process sees it */
    uint64_t inode;
    int fd;
    bool sampled;
    enum {
        HELD_UNJUDGED,
        HELD_IN_PLACE,  /* our own mounts have it at that path */
        HELD_CONTAINED, /* only those of a process that is still running do */
        HELD_GONE,
    } state;
    pid_t pid; /* of a process that maps it */
};

/* Zero has none. */
struct held_files {
    VECTOR(struct held_file) list;
    struct own_names own_names;
};

void held_files_free(struct held_files *held);
/* Opens what the scope's processes have mapped by now. */
void held_files_gather(struct held_files *held, const struct process_scope *scope);
/* NULL if it is not held. Call it only once the recording has ended. */
struct held_file *held_files_find(struct held_files *held, const struct mapped_object *object);
/* Whether the file is still at its path, and no other that was recorded has had that path. */
bool held_file_owns_path(const struct held_files *held, const struct held_file *file);
/* Copies those that are `sampled` and not in place beside the images. Returns how many. */
int held_files_copy(const struct held_files *held, int directory);
/* Where a copy goes, within that directory. */
char *held_file_copy_name(const char *path, uint64_t inode);
