/* What each process of a profile has mapped for execution, as its source reports that. */
#pragma once

#include <uthash.h>

#include "binary/elf_build_id.h"
#include "journal/process_history.h"

/* The path that an injected recording gives to JIT code for which there is no name. */
#define UNNAMED_PATH "[jitsym-unnamed]"

/* A file or a kind of memory: one for each path, inode and id, for as long as the spaces last. */
struct mapped_object {
    bool is_jit; /* anonymous memory, a memfd, or what stands in for them after an injection */
    bool is_library;
    uint32_t pid; /* of a process that maps it */
    UT_hash_handle hh;
    uint64_t inode; /* the key begins here. A source gives at most one of this and the id */
    struct elf_build_id id;
    char path[];
};

struct region {
    uint64_t start, end, offset;
    struct mapped_object *object;
};

/* Zero has no processes. */
struct address_spaces {
    struct address_space *by_pid;
    struct mapped_object *objects;
};

/* Whether a mapping with this path is of the kind that holds JIT code. */
bool is_jit_path(const char *path);

void address_spaces_free(struct address_spaces *spaces);
/* Finds or adds what a process has mapped. `inode` is 0, and `id` NULL, if it is not known. */
struct mapped_object *address_spaces_object(struct address_spaces *spaces, uint32_t pid,
                                            const char *path, uint64_t inode,
                                            const struct elf_build_id *id);
/* Puts the region in place of what it overlaps. One with no object leaves a hole. */
void address_spaces_map(struct address_spaces *spaces, uint32_t pid, struct region region);
/* The pid starts anew: with a copy of that parent's regions, or with none if `parent` is 0. */
void address_spaces_reset(struct address_spaces *spaces, uint32_t pid, uint32_t parent);

/* The result lasts until the next change. NULL if nothing executable is there. */
const struct region *address_spaces_find(const struct address_spaces *spaces, uint32_t pid,
                                         uint64_t address);
/* Whether any of the process's regions is of the kind that holds JIT code. */
bool address_spaces_have_jit(const struct address_spaces *spaces, uint32_t pid);
/* What its files tell of a JIT that jitsymd does not know; or NULL. */
const char *address_spaces_advice(const struct address_spaces *spaces, uint32_t pid);
/*
 * As history_find(), for a history that may be NULL, and less the functions that cannot be there.
 */
const struct range *address_spaces_find_code(const struct address_spaces *spaces,
                                             const struct process_history *history,
                                             uint64_t address);
