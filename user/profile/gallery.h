/* The images that go with an injected recording: one for each process that has a named sample. */
#pragma once

#include "formats/image.h"
#include "journal/history_code.h"

struct image {
    const struct process_history *history;
    char *name, *path; /* the path is the one that it will have in the end */
    struct perf_build_id id;
    struct table places;
    struct slot *slots;
    uint64_t end;
    int fd;
    UT_hash_handle hh;
};

struct gallery {
    const char *path; /* absolute */
    struct image *images;
    code_request_list code;
};

void gallery_free(struct gallery *gallery);
/* The image of a history, and the range's offset in it. */
const struct image *gallery_place(struct gallery *gallery, const struct process_history *history,
                                  const struct range *range, uint64_t *ret_offset);
/* Writes the images into a directory, which the caller then moves to the gallery's path. */
int gallery_write(struct gallery *gallery, int directory, const char *state_directory, bool split);
/* Tells perf's build-id cache of the images that it would look for inside a container. */
void gallery_register(const struct gallery *gallery);
