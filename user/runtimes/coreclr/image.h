/*
 * An assembly's PE image: its metadata, and its ReadyToRun code if it has any. All of it comes
 * through one callback, and is untrusted.
 */
#pragma once

#include "symbols/symbol_detail.h"

#define IMAGE_SECTIONS_MAX 16

struct image_source {
    /* Offsets are those of the file, or relative addresses if `mapped`. All of it or an error. */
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
    struct image_range metadata;
    struct image_range functions, entries, thunks, debug_info; /* empty without ReadyToRun code */
};

/* -EUCLEAN unless it is a PE image. */
int image_parse(struct image_source *source, struct image *ret);
int image_read(const struct image *image, struct image_source *source, uint64_t address, void *ret,
               size_t size);

/*
 * The size of the precompiled method that begins at a relative address, with its funclets; 0 if
 * none does. `*ret_debug_info` is the address of its debug information, or 0.
 */
uint32_t image_method(const struct image *image, struct image_source *source, unsigned version,
                      uint32_t address, uint32_t *ret_debug_info);

/* Where the precompiled code of a row of the MethodDef table begins, or 0. */
uint32_t image_entry(const struct image *image, struct image_source *source, uint32_t row);

/* These two formats serve code from the JIT as well. `version` is the runtime's. */
uint32_t gc_info_code_size(uint64_t first_word, unsigned version);
/* Appends the stretches of a method's code that have an IL offset; none if `bounds` is damaged. */
void bounds_decode(struct cursor bounds, unsigned version, uint32_t code_size, span_list *spans);
