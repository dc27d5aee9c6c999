/* A fuzzer's input as the file of a .NET assembly. */
#pragma once

#include "base/buffer.h"
#include "runtimes/assembly/image.h"

struct fuzz_image {
    struct image_source source;
    struct cursor bytes;
};

static inline int fuzz_image_read(struct image_source *source, uint64_t offset, void *ret,
                                  size_t size)
{
    struct cursor bytes = CONTAINER_OF(source, struct fuzz_image, source)->bytes;

    cursor_take(&bytes, offset);

    const void *found = cursor_take(&bytes, size);

    return !bytes.failed && memcpy(ret, found, size) ? 0 : -EFAULT;
}

static inline struct fuzz_image fuzz_image(const uint8_t *data, size_t size)
{
    return (struct fuzz_image){{fuzz_image_read}, {(const char *)data, size}};
}
