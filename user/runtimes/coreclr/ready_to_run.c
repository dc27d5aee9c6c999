#include "runtimes/coreclr/ready_to_run.h"

#include "runtimes/coreclr/machine.h"

#define ARRAY_BLOCK 16

/* The format's unsigned integer: its lowest bits count the bytes that follow. 0 on failure. */
static uint32_t read_number(const struct image *image, struct image_source *source,
                            uint64_t *address)
{
    uint64_t word = 0;

    if (IMAGE_READ(image, source, *address, word) < 0)
        return 0;

    unsigned bytes = __builtin_ctzll(~word | 1 << 4) + 1;

    *address += bytes;
    return bytes > sizeof(uint32_t) ? word >> 8 : (word & ((1UL << 8 * bytes) - 1)) >> bytes;
}

/* A sparse array: an index of blocks, and in each a binary tree. Returns an address, or 0. */
static uint64_t find_element(const struct image *image, struct image_source *source, uint64_t array,
                             uint32_t index)
{
    uint32_t header = read_number(image, source, &array), offset = 0;
    size_t width = 1 << MIN(header % 4, 2);

    if (index >= header / 4 ||
        image_read(image, source, array + index / ARRAY_BLOCK * width, &offset, width) < 0)
        return 0;

    uint64_t at = array + offset;

    for (uint32_t bit = ARRAY_BLOCK / 2; bit; bit /= 2) {
        uint64_t next = at;
        uint32_t node = read_number(image, source, &next);

        if (node & (index & bit ? 2 : 1))
            at = index & bit ? at + node / 4 : next;
        else /* a leaf, which names the one element below it */
            return next > at && node == index % ARRAY_BLOCK * 4 ? next : 0;
    }
    return at;
}

static uint32_t find_debug_info(const struct image *image, struct image_source *source,
                                uint32_t index)
{
    uint64_t element =
        image->debug_info.size ? find_element(image, source, image->debug_info.address, index) : 0;
    uint64_t next = element;
    uint32_t back = element ? read_number(image, source, &next) : 0; /* to a shared copy */

    return back ? element - back : next;
}

uint32_t ready_to_run_entry(const struct image *image, struct image_source *source, uint32_t row)
{
    uint64_t element =
        image->entries.size ? find_element(image, source, image->entries.address, row - 1) : 0;
    struct image_function function;

    if (!element)
        return 0;

    /* Below the function's index is a bit for "has fixups", and if that is set, one more. */
    uint32_t entry = read_number(image, source, &element), index = entry >> (entry & 1 ? 2 : 1);

    return coreclr_read_function(image, source, index, &function) == 0 ? function.begin : 0;
}

uint32_t ready_to_run_method(const struct image *image, struct image_source *source,
                             unsigned version, uint32_t address, uint32_t *ret_debug_info)
{
    uint32_t low = 0, high = coreclr_count_functions(image), index = 0;
    struct image_function function = {};
    uint64_t gc_info;

    while (low < high && function.begin != address) {
        index = (low + high) / 2;
        if (coreclr_read_function(image, source, index, &function) < 0)
            return 0;
        if (function.begin < address)
            low = index + 1;
        else
            high = index;
    }
    if (function.begin != address || coreclr_read_gc_info(image, source, &function, &gc_info) < 0)
        return 0;

    uint32_t size = coreclr_code_size(gc_info, version);

    *ret_debug_info = find_debug_info(image, source, index);
    return size >= function.size ? size : 0;
}
