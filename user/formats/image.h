/*
 * An ELF file that stands for one process's JIT code in a profile. Each version of a function has
 * a place of its own, whose address equals its offset in the file.
 *
 * Code that has inlined functions is followed by its outline: as many bytes again, empty, under the
 * same ELF symbol. There each byte has the line of the outermost function, and nothing is inlined.
 */
#pragma once

#include "binary/elf_build_id.h"
#include "symbols/source_table.h"

/* A recording's images are in a directory that is named for it, with this suffix. */
#define IMAGES_SUFFIX ".images"
#define IMAGE_PREFIX "jitsym-"
/* With a lower start, perf 7 takes the image for loaded elsewhere, and finds no lines. */
#define IMAGE_TEXT_START 65536
#define IMAGE_ALIGNMENT 16

static inline bool is_image_path(const char *path)
{
    return strstr(path, IMAGES_SUFFIX "/" IMAGE_PREFIX);
}

/*
 * Completes a file in which the code, as far as it is known, is already at its places. With
 * `split`, a symbol that has parts gets an ELF symbol for each. `extras` lie beyond the places, and
 * are only for image_read_places().
 */
int image_write(int fd, const struct table *places, const struct table *extras,
                const struct elf_build_id *id, bool split, source_decoder *decode);
/* Fills an empty table with the places of the image that has this id. */
int image_read_places(int fd, const struct elf_build_id *id, struct table *places);
