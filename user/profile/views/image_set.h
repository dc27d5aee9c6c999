/*
 * The images that go with an injected recording: one ELF file for each process that has a named
 * sample, in which each version of a function has a place of its own.
 */
#pragma once

#include "formats/image.h"
#include "journal/history_code.h"
#include "profile/views/stand_ins.h"

struct image {
    const struct process_history *history;
    char *name, *path; /* the path is the one that it will have in the end */
    struct elf_build_id id;
    struct table places;
    struct slot *slots;
    struct stand_ins stand_ins;
    uint64_t end;
    int fd;
    UT_hash_handle hh;
};

struct image_set {
    const char *path; /* absolute */
    struct image *images;
    code_request_list code;
    uint64_t stamp_offset; /* the recording's clock less the journal's */
};

void image_set_free(struct image_set *set);
/* The image of a process, and the range's offset in it. */
const struct image *image_set_place(struct image_set *set, const struct process_history *history,
                                    const struct range *range, uint64_t *ret_offset);
/* The same for the stand-in of a scope that has a function. */
const struct image *image_set_place_scope(struct image_set *set,
                                          const struct process_history *history,
                                          const struct source_scope *scope, uint64_t *ret_offset);
/* Writes the images into a directory, which the caller then moves to the set's path. */
int image_set_write(struct image_set *set, int directory, const char *state_directory, bool split);
/* Tells perf's build-id cache of the images that it would look for inside a container. */
void image_set_register(const struct image_set *set);
