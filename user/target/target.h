/*
 * One program image of another process, read from outside. Any call here may block for as long
 * as the target likes, so only workers make them. Nothing here writes to a target or stops it.
 */
#pragma once

#include "base/buffer.h"
#include "base/log.h"
#include "bpf/event.h"
#include "target/pid_list.h"

struct target {
    struct process_id id;
    uint64_t deadline; /* after which reads fail, which ends any walk */
    /*
     * Optional: returns a thread of `id` that has its memory, -ESRCH if the pid no longer names
     * `id`, or another error. /proc cannot tell one exec from the next.
     */
    pid_t (*find_thread)(const struct target *target);
    void *context; /* for find_thread() */

    /* Opened on first use. They stay bound to the image, whatever becomes of its pid. */
    bool opened;
    int directory, memory;
    struct read_cache *cache;
    bool caching;
    uint64_t cache_generation; /* what was cached in an earlier one does not count */
    unsigned cached_reads;
    int error; /* why nothing more can be read: -ESRCH, -ETIMEDOUT or a failure of our own */
};

/* A line of /proc/PID/maps. */
struct mapping {
    uint64_t start, end, offset, device, inode;
    bool writable, executable;
    char *path; /* "" for anonymous memory */
};

typedef VECTOR(struct mapping) mapping_list;

void target_close(struct target *target);

/*
 * While it is on, a small read may give what a nearby read saw since this was last called. So a
 * pointer can be newer than what it leads to: list what is to be read first, and then turn this on.
 */
void target_cache(struct target *target, bool on);
/* Later reads see nothing that was read before this. */
static inline void target_refresh(struct target *target)
{
    target->cache_generation++;
}

/* The same for a small range alone. */
void target_forget(struct target *target, uint64_t address, size_t size);

/* All of it or nothing: -EFAULT, or target->error. */
int target_read(struct target *target, uint64_t address, void *ret, size_t size);
/* The same, past the cache: for checking that something has not changed. */
int target_read_afresh(struct target *target, uint64_t address, void *ret, size_t size);
/* Returns the length. -ENAMETOOLONG if no NUL comes within `size`; `ret` then holds the start. */
int target_read_string(struct target *target, uint64_t address, char *ret, size_t size);
/* Which of `count` pages are in memory. Reading any other would bring it in. */
int target_resident(struct target *target, uint64_t start, size_t count, bool *ret);

/*
 * The same, for a string that a probe could not read. By now a buffer may have been reused, so only
 * a file's read-only pages are believed. A string that does not fit is cut.
 */
int target_read_constant(struct target *target, uint64_t address, char *ret, size_t size);

int target_mappings(struct target *target, mapping_list *ret);
void mapping_list_free(mapping_list *mappings);
const struct mapping *mapping_list_find(const mapping_list *mappings, uint64_t address);
/* Whether a mapping's path is one that the kernel gives to plain or shared memory. */
bool is_memory_path(const char *path);
/* Whether any is executable and of no file, as the memory of a JIT is. */
bool mapping_list_has_made_code(const mapping_list *mappings);

/* Opens for reading the regular file that is mapped at exactly this range, deleted or not. */
int target_open_mapped(struct target *target, uint64_t start, uint64_t end);
/* Opens a path as the target would, never leaving its root. Returns the descriptor. */
int target_open_path(struct target *target, const char *path, int flags);
/* Whether it sees the mounts and the root that we do, or that pid 1 does. */
bool target_shares_mounts(struct target *target);
/* Reads a file of its directory in /proc, as read_file_at() does. */
int target_read_proc_file(struct target *target, const char *name, struct buffer *ret);
/* Its pid as it sees it. */
pid_t target_inner_pid(struct target *target);

static inline bool process_id_equal(const struct process_id *a, const struct process_id *b)
{
    return a->pid == b->pid && a->start_time == b->start_time && a->exec == b->exec;
}

/* For two holders of one pid. */
static inline bool process_id_before(const struct process_id *a, const struct process_id *b)
{
    return a->start_time != b->start_time ? a->start_time < b->start_time
                                          : (int32_t)(a->exec - b->exec) < 0;
}
