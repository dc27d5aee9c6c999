/*
 * The headers of an assembly's PE image, which say where its metadata and its precompiled
 * (ReadyToRun) code are. All bytes come through the caller's callback, and are untrusted. A parsed
 * image holds no pointer, and needs no freeing.
 */
#pragma once

#include "base/memory.h"

#define IMAGE_SECTIONS_MAX 16

struct image_source {
    /* Reads all `size` bytes or fails. `offset` is in the file, or from the base if `mapped`. */
    int (*read)(struct image_source *source, uint64_t offset, void *ret, size_t size);
    bool mapped;
};

struct image_range {
    uint32_t address, size;
};

struct image {
    struct image_section {
        char name[8];
        uint32_t memory_size, address, file_size, file_offset, unused[4];
    } sections[IMAGE_SECTIONS_MAX];
    struct image_range metadata, debug_directory;
    struct image_range functions, entries, thunks, debug_info; /* empty without ReadyToRun code */
};

/* -EUCLEAN unless it is a PE image. */
int image_parse(struct image_source *source, struct image *ret);
/* Reads at an address that is relative to the image's base. */
int image_read(const struct image *image, struct image_source *source, uint64_t address, void *ret,
               size_t size);

#define IMAGE_READ(image, source, address, object) \
    image_read(image, source, address, &(object), sizeof(object))
