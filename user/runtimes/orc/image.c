#include "runtimes/call_frames.h"
#include "runtimes/orc/orc.h"

const struct code_class orc_function_class = {"orc", "", KIND_FUNCTION};

struct object_copy *orc_image_new(size_t size)
{
    struct object_copy *image = must_have(calloc(1, sizeof(*image) + size));

    image->size = image->tail_size = size;
    return image;
}

void *orc_image_section(struct object_copy *image, size_t index)
{
    Elf64_Ehdr header;

    if (image->size < sizeof(header))
        return NULL;
    memcpy(&header, image->tail, sizeof(header));
    if (index >= header.e_shnum || header.e_shoff > image->size ||
        index >= (image->size - header.e_shoff) / sizeof(Elf64_Shdr))
        return NULL;
    return image->tail + header.e_shoff + index * sizeof(Elf64_Shdr);
}

void orc_image_place_section(struct object_copy *image, size_t index, uint64_t address)
{
    char *section = orc_image_section(image, index);

    if (section)
        memcpy(section + offsetof(Elf64_Shdr, sh_addr), &address, sizeof(address));
}

int orc_image_load(const struct object_copy *image, struct sink *sink)
{
    CLEANUP(object_functions_free) struct object_functions functions = {};
    struct object object = {.size = image->size, .copy = image};
    int r = object_list_functions(&object, false, &functions);

    if (r < 0)
        return r;
    object_read_call_frames(&object, &functions);
    VECTOR_FOREACH (function, &functions.list)
        object_function_load(function, &orc_function_class, sink);
    return 0;
}
