/* The address spaces of a recording's processes, as its own records build them up. */
#pragma once

#include <uthash.h>

#include "formats/perf_record.h"
#include "journal/process_history.h"

#define IMAGES_SUFFIX ".images"
#define IMAGE_PREFIX "jitsym-"
#define CUT_NAME "[cut stack]"
#define UNNAMED_PATH "[jitsym-unnamed]"

/* What a mapping shows: one for each path, inode and id, for as long as the spaces last. */
struct backing {
    bool is_jit;  /* anonymous memory, a memfd, or what stands in for them after an injection */
    uint32_t pid; /* of a process that maps it */
    bool is_library;
    UT_hash_handle hh;
    uint64_t inode; /* the key begins here. Of this and the id, a record gives at most one */
    struct perf_build_id id;
    char path[];
};

struct region {
    uint64_t start, end, offset;
    struct backing *backing;
};

struct space {
    uint32_t pid;
    VECTOR(struct region) regions; /* the executable ones, by address */
    UT_hash_handle hh;
};

struct spaces {
    struct space *by_pid;
    struct backing *backings;
};

/* Addresses of one process at which perf's idea of the space has just changed. */
struct space_change {
    uint32_t pid; /* 0 if there is no change */
    uint64_t start, size;
};

static inline bool is_image_path(const char *path)
{
    return strstr(path, IMAGES_SUFFIX "/" IMAGE_PREFIX);
}

void spaces_free(struct spaces *spaces);
struct space_change spaces_follow(struct spaces *spaces, const struct perf_event_header *record);
/* The result lasts until the next record is followed. NULL if nothing executable is there. */
const struct region *spaces_find(const struct spaces *spaces, uint32_t pid, uint64_t address);
/* As history_find(), for a history that may be NULL, and less the functions that cannot be there.
 */
const struct range *spaces_find_code(const struct spaces *spaces,
                                     const struct process_history *history, uint64_t address);
