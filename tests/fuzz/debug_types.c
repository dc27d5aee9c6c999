/* A file's DWARF, as the daemon searches it for the layout of a runtime that is written in Rust. */
#include "binary/debug_types.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = fuzz_file(data, size);
    AUTO(debug_types_free) struct debug_types *types = NULL;

    if (debug_types_open(fd, &types) < 0)
        return 0;

    struct debug_member outer = debug_types_find_rust_struct(types, "seed::shapes::Outer");

    debug_member_find(debug_member_follow(debug_member_find(outer, "pointer")), "count");
    debug_member_find(outer, "absent");
    return 0;
}
