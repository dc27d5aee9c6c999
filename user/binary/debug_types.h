/*
 * Where a file's own DWARF says that the members of its structs are. That is the only way to know
 * for Rust, whose compiler orders them as it sees fit. The file is untrusted.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/memory.h"

struct debug_types;

/* Borrows `fd`. -ENODATA if the file has no DWARF of its own, and -EFBIG if it has too much. */
int debug_types_open(int fd, struct debug_types **ret);
void debug_types_free(struct debug_types *types);
DEFINE_CLEANUP(struct debug_types *, debug_types_free)

/*
 * A struct, or a member within it. It lasts as long as its debug_types. A step from one that was
 * not found finds nothing, so a chain of steps needs only one check.
 */
struct debug_member {
    bool found;
    uint32_t offset, size;
    Dwarf_Die type;
};

/* By its whole path, such as "core::ops::Range". */
struct debug_member debug_types_find_rust_struct(struct debug_types *types, const char *path);
/* The outermost member of that name, which may lie within other members. */
struct debug_member debug_member_find(struct debug_member outer, const char *name);
/* What a pointer points to. Offsets count from there. */
struct debug_member debug_member_follow(struct debug_member pointer);
