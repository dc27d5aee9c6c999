/* The images of an injected recording, which hold its JIT names. Each is read when first needed. */
#pragma once

#include "profile/address_space.h"

struct cached_image {
    const struct mapped_object *object;
    struct table table;
    UT_hash_handle hh;
};

/* Set `recording`, and leave the rest zero. */
struct image_cache {
    const char *recording; /* its path, since its images may have been moved along with it */
    struct cached_image *images;
};

void image_cache_free(struct image_cache *cache);
/*
 * The functions of an image, by their offsets in it. Empty, and logged once, if it is not to be
 * had.
 */
const struct table *image_cache_find(struct image_cache *cache, const struct mapped_object *object);
