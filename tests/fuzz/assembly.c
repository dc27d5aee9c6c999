/* A .NET assembly: its PE image, its ReadyToRun tables and its ECMA-335 metadata. */
#include "fuzz.h"
#include "image.h"
#include "runtimes/coreclr/bounds.h"
#include "runtimes/coreclr/ready_to_run.h"
#include "runtimes/coreclr/spelling.h"

#define ROWS_MAX 64
#define VERSION_FIRST 8

static void spell_row(const struct metadata *metadata, uint32_t row)
{
    struct cursor signature = metadata_blob(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_SIGNATURE);
    struct spelling spellings[4] = {};

    metadata_type_has_method(metadata, row, row);
    spell_reflected(&spellings[0], metadata, row);
    spell_class(&spellings[1], metadata, TABLE_TYPE_DEF, row);
    spell_class(&spellings[2], metadata, TABLE_TYPE_REF, row);
    spell_signature(&spellings[3], metadata, &signature,
                    metadata_string(metadata, TABLE_METHOD_DEF, row, METHOD_DEF_NAME));
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        buffer_free(&spellings[i].text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_image file = fuzz_image(data, size);
    unsigned version = VERSION_FIRST + size % 3;
    AUTO_VECTOR span_list spans = {};
    struct metadata metadata;
    struct image image;
    uint32_t debug_info;

    bounds_decode(file.bytes, version, size, PROLOG_AT_ZERO, &spans);
    if (image_parse(&file.source, &image) < 0 || image.metadata.size > size)
        return 0;
    for (uint32_t row = 1; row <= ROWS_MAX; row++)
        ready_to_run_method(&image, &file.source, version,
                            ready_to_run_entry(&image, &file.source, row), &debug_info);

    AUTO_FREE char *bytes = xmalloc(image.metadata.size);

    if (image_read(&image, &file.source, image.metadata.address, bytes, image.metadata.size) == 0 &&
        metadata_parse(bytes, image.metadata.size, &metadata) == 0)
        for (uint32_t row = 0; row <= ROWS_MAX; row++)
            spell_row(&metadata, row);
    return 0;
}
