/* A source map. */
#include "formats/source_map.h"
#include "fuzz.h"

#define PLACES 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(source_map_free) struct source_map map = {};
    const char *failure =
        source_map_parse((struct cursor){(const char *)data, size}, "/a/b/", &map);
    struct source_place place;

    for (uint32_t i = 0; i < PLACES * PLACES; i++)
        if (source_map_find(&map, i / PLACES, i % PLACES, &place))
            REQUIRE(!failure && place.file && place.line && place.column);
    return 0;
}
