#include "binary/debug_file.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>

#include "base/io.h"
#include "base/text.h"
#include "binary/stripped.h"

#define DEBUG_ROOT "/usr/lib/debug"

DEFINE_CLEANUP(Elf *, elf_end)
DEFINE_CLEANUP(Dwarf *, dwarf_end)

/* Declarations have the name too, but not the attribute. */
static bool find_child(Dwarf_Die *parent, const char *name, unsigned attribute, Dwarf_Die *ret)
{
    for (int r = dwarf_child(parent, ret); r == 0; r = dwarf_siblingof(ret, ret))
        if (dwarf_hasattr(ret, attribute) && text_equal(dwarf_diename(ret) ?: "", name))
            return true;
    return false;
}

static int find_register(struct elf_file *file, Dwarf_Die *function, Dwarf_Die *variable,
                         struct elf_symbol *ret_function)
{
    uint64_t covered[ARCH_REGISTERS] = {};
    Dwarf_Addr base, start, end;
    Dwarf_Attribute location;
    Dwarf_Op *ops;
    size_t count;

    if (dwarf_ranges(function, 0, &base, &start, &end) <= 0 ||
        stripped_function_at(file, start, ret_function) < 0 ||
        !dwarf_attr(variable, DW_AT_location, &location))
        return -ENOENT;
    for (ptrdiff_t at = 0;
         (at = dwarf_getlocations(&location, at, &base, &start, &end, &ops, &count)) > 0;) {
        unsigned number = count == 1 ? (unsigned)(ops[0].atom - DW_OP_reg0) : UINT_MAX;

        if (number < ARCH_REGISTERS && ARCH_CALLEE_SAVED >> number & 1 &&
            (covered[number] += end - start) > ret_function->size / 2)
            return (int)number;
    }
    return -ENOENT;
}

/* A target chooses the path, so it must stay among the administrator's files. */
static int open_debug_file(struct elf_file *file)
{
    AUTO_CLOSE int root = open(DEBUG_ROOT, O_PATH | O_DIRECTORY | O_CLOEXEC);
    char path[PATH_MAX] = "";

    if (root < 0 || readlink(FD_PATH(elf_file_descriptor(file)), path, sizeof(path) - 1) < 0)
        return -ENOENT;
    return open_in_root(root, path, O_RDONLY | O_NONBLOCK);
}

int debug_file_register(struct elf_file *file, const char *function, const char *variable,
                        struct elf_symbol *ret_function)
{
    AUTO_CLOSE int fd = open_debug_file(file);
    AUTO(elf_end) Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
    AUTO_VECTOR address_list places = {};
    const void *id;
    ssize_t id_size = elf ? dwelf_elf_gnu_build_id(elf, &id) : 0;

    if (id_size <= 0 || stripped_find_bytes(file, id, id_size, &places) < 0 || !places.count)
        return -ENOENT;

    AUTO(dwarf_end) Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    Dwarf_Die top, outer, inner;

    for (Dwarf_CU *unit = NULL; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &top, NULL) == 0;)
        if (find_child(&top, function, DW_AT_frame_base, &outer) &&
            find_child(&outer, variable, DW_AT_location, &inner))
            return find_register(file, &outer, &inner, ret_function);
    return -ENOENT;
}
