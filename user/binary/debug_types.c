#include "binary/debug_types.h"

#include <dwarf.h>
#include <gelf.h>

#include "base/log.h"
#include "base/text.h"

#define DEBUG_SIZE_MAX (192 * MIB) /* libdw reads and inflates all of it at once */
#define STEPS_MAX (16 * MIB)
#define MEMBERS_MAX 1024

struct debug_types {
    Elf *elf;
    Dwarf *dwarf;
    size_t steps;
};

/* Returns the section's name, or NULL. */
static const char *read_header(Elf *elf, size_t names, Elf_Scn *section, GElf_Shdr *ret)
{
    return gelf_getshdr(section, ret) ? elf_strptr(elf, names, ret->sh_name) : NULL;
}

static int check_sections(Elf *elf)
{
    uint64_t room = DEBUG_SIZE_MAX;
    size_t names;

    if (elf_getshdrstrndx(elf, &names) < 0)
        return -ENODATA;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Chdr inflated = {};
        const char *name = read_header(elf, names, section, &header);

        /*
         * A link would have libdw open any path that the file names, and the old way to compress
         * hides a section's size. libdw knows each name with several prefixes and suffixes.
         */
        if (!name || strstr(name, "debugaltlink") || strstr(name, "debug_sup") ||
            strstr(name, ".zdebug") || strstr(name, ".zgdb") || strstr(name, ".zgnu"))
            return -ENODATA;
        if (!strstr(name, "debug") && !strstr(name, "gdb_index"))
            continue;
        if (header.sh_size > room)
            return -EFBIG;
        room -= header.sh_size;
        if (header.sh_flags & SHF_COMPRESSED && !gelf_getchdr(section, &inflated))
            return -ENODATA;
        if (inflated.ch_size > room)
            return -EFBIG;
        room -= inflated.ch_size;
    }
    return 0;
}

/* libdw hands out a last string even if it has no end. It has inflated the tables by now. */
static bool strings_are_ended(Elf *elf)
{
    size_t names;

    if (elf_getshdrstrndx(elf, &names) < 0)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name = read_header(elf, names, section, &header);
        bool has_strings = name && !strstr(name, "debug_str_offsets") &&
                           (strstr(name, "debug_str") || strstr(name, "debug_line_str"));
        const Elf_Data *data = has_strings ? elf_getdata(section, NULL) : NULL;

        if (data && data->d_buf && data->d_size && !(header.sh_flags & SHF_COMPRESSED) &&
            ((const char *)data->d_buf)[data->d_size - 1])
            return false;
    }
    return true;
}

int debug_types_open(int fd, struct debug_types **ret)
{
    AUTO(debug_types_free) struct debug_types *types = NEW(struct debug_types);

    elf_version(EV_CURRENT);
    errno = 0;
    types->elf = elf_begin(fd, ELF_C_READ, NULL);

    int r = types->elf ? check_sections(types->elf) : -ENODATA;

    if (r == 0)
        types->dwarf = dwarf_begin_elf(types->elf, DWARF_C_READ, NULL);
    if (!types->dwarf)
        return error_is_passing(-errno) ? -errno : r ?: -ENODATA;
    if (!strings_are_ended(types->elf))
        return -ENODATA;
    *ret = TAKE(types);
    return 0;
}

void debug_types_free(struct debug_types *types)
{
    dwarf_end(types->dwarf);
    elf_end(types->elf);
    free(types);
}

static struct debug_member member_of_type(Dwarf_Die *type, uint64_t offset)
{
    Dwarf_Word size = dwarf_tag(type) == DW_TAG_pointer_type ? sizeof(uint64_t) : 0;
    Dwarf_Attribute attribute;

    dwarf_formudata(dwarf_attr(type, DW_AT_byte_size, &attribute), &size);
    return (struct debug_member){offset <= UINT16_MAX && size <= UINT16_MAX, offset, size, *type};
}

static bool type_of(Dwarf_Die *die, Dwarf_Die *ret)
{
    Dwarf_Attribute attribute;

    return dwarf_formref_die(dwarf_attr(die, DW_AT_type, &attribute), ret);
}

static int pass_attribute(Dwarf_Attribute *attribute, void *context)
{
    return DWARF_CB_OK;
}

/* A name within the entry is checked for its end only by a walk of all the attributes. */
static const char *name_of(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;

    if (!dwarf_attr(die, DW_AT_name, &attribute) ||
        (dwarf_whatform(&attribute) == DW_FORM_string &&
         dwarf_getattrs(die, pass_attribute, NULL, 0) != 1))
        return NULL;
    return dwarf_formstring(&attribute);
}

/* Replaces `die` with its child of that tag and name. */
static bool descend(struct debug_types *types, Dwarf_Die *die, int tag, const char *name,
                    size_t length)
{
    for (int r = dwarf_child(die, die); r == 0 && ++types->steps < STEPS_MAX;
         r = dwarf_siblingof(die, die)) {
        const char *own = dwarf_tag(die) == tag ? name_of(die) : NULL;

        if (own && strncmp(own, name, length) == 0 && !own[length])
            return true;
    }
    return false;
}

static bool find_in_unit(struct debug_types *types, Dwarf_Die *die, const char *path)
{
    for (const char *end; (end = strstr(path, "::")); path = end + strlen("::"))
        if (!descend(types, die, DW_TAG_namespace, path, end - path))
            return false;
    return descend(types, die, DW_TAG_structure_type, path, strlen(path)) &&
           dwarf_hasattr(die, DW_AT_byte_size);
}

struct debug_member debug_types_find_rust_struct(struct debug_types *types, const char *path)
{
    size_t header_size;
    Dwarf_Die die;

    for (Dwarf_Off at = 0, next;
         ++types->steps < STEPS_MAX &&
         dwarf_nextcu(types->dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0;
         at = next)
        if (dwarf_offdie(types->dwarf, at + header_size, &die) &&
            dwarf_srclang(&die) == DW_LANG_Rust && find_in_unit(types, &die, path))
            return member_of_type(&die, 0);
    return (struct debug_member){};
}

struct debug_member debug_member_find(struct debug_member outer, const char *name)
{
    AUTO_VECTOR VECTOR(struct debug_member) queue = {};
    size_t steps = 0;

    VECTOR_PUSH(&queue, outer);
    for (size_t i = 0; i < queue.count; i++) {
        struct debug_member parent = queue.items[i];
        Dwarf_Die child, type;

        for (int r = parent.found ? dwarf_child(&parent.type, &child) : -1;
             r == 0 && ++steps < MEMBERS_MAX; r = dwarf_siblingof(&child, &child)) {
            Dwarf_Attribute attribute;
            Dwarf_Word offset;

            if (dwarf_tag(&child) != DW_TAG_member || !type_of(&child, &type) ||
                dwarf_formudata(dwarf_attr(&child, DW_AT_data_member_location, &attribute),
                                &offset) != 0)
                continue;

            struct debug_member member = member_of_type(&type, parent.offset + offset);

            if (text_equal(name_of(&child) ?: "", name))
                return member;
            VECTOR_PUSH(&queue, member);
        }
    }
    return (struct debug_member){};
}

struct debug_member debug_member_follow(struct debug_member pointer)
{
    Dwarf_Die type;

    return pointer.found && dwarf_tag(&pointer.type) == DW_TAG_pointer_type &&
                   type_of(&pointer.type, &type)
               ? member_of_type(&type, 0)
               : (struct debug_member){};
}
