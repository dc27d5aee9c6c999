#include "runtimes/object.h"

#include "arch/arch.h"
#include "symbols/symbol_detail.h"

#define PART_SIZE_MAX (128 * MIB)

bool object_from_event(struct target *target, const struct event *event, struct object *ret)
{
    const struct object_copy *copy = (const void *)event->payload;

    if (event->size < sizeof(*copy) || event->size != sizeof(*copy) + copy->tail_size ||
        copy->tail_size > copy->size)
        return false;
    *ret = (struct object){target, copy->address, copy->size, copy->tail_size ? copy : NULL};
    return true;
}

int object_read(struct object *object, uint64_t offset, size_t size, struct buffer *ret)
{
    const struct object_copy *copy = object->copy;

    if (offset > object->size || size > object->size - offset || size > PART_SIZE_MAX)
        return -EUCLEAN;
    ret->size = 0;
    buffer_reserve(ret, size + 1)[size] = '\0';
    ret->size = size;
    if (copy && offset >= copy->size - copy->tail_size) {
        memcpy(ret->data, copy->tail + (offset - (copy->size - copy->tail_size)), size);
    } else if (copy && offset + size <= sizeof(copy->head)) {
        memcpy(ret->data, copy->head + offset, size);
    } else {
        object->read_late = true;
        return target_read(object->target, object->address + offset, ret->data, size);
    }
    return 0;
}

bool object_held(const struct object *object)
{
    const struct object_copy *copy = object->copy;

    if (!copy || !object->read_late)
        return true;

    AUTO_FREE char *now = xmalloc(copy->tail_size);

    return target_read(object->target, copy->address + copy->size - copy->tail_size, now,
                       copy->tail_size) == 0 &&
           memcmp(now, copy->tail, copy->tail_size) == 0;
}

/* 0 if it lies in no code that has been given an address. */
static uint64_t address_of(const Elf64_Sym *symbol, const Elf64_Shdr *section, uint64_t base)
{
    /*
     * In a relocatable object, and in one that was made from it, a value counts from its section.
     */
    uint64_t offset = symbol->st_value - section->sh_addr < section->sh_size
                          ? symbol->st_value - section->sh_addr
                          : symbol->st_value;

    if (!(section->sh_flags & SHF_EXECINSTR) || offset >= section->sh_size ||
        symbol->st_size > section->sh_size - offset || (!base && !section->sh_addr))
        return 0;
    return (base ? base + section->sh_offset : section->sh_addr) + offset;
}

int object_list_functions(struct object *object, bool in_place, struct object_functions *ret)
{
    AUTO_BUFFER struct buffer head = {};
    int r = object_read(object, 0, sizeof(Elf64_Ehdr), &head);
    const Elf64_Ehdr *file = (const void *)head.data;

    if (r < 0 || memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
        file->e_ident[EI_CLASS] != ELFCLASS64 || file->e_machine != ARCH_ELF)
        return r ?: -ENOEXEC;
    ret->section_names = file->e_shstrndx;
    r = object_read(object, file->e_shoff, file->e_shnum * sizeof(Elf64_Shdr), &ret->sections);
    if (r < 0)
        return r;

    const Elf64_Shdr *sections = (const void *)ret->sections.data, *symtab = sections;

    while (symtab < sections + file->e_shnum && symtab->sh_type != SHT_SYMTAB)
        symtab++;
    if (symtab == sections + file->e_shnum || symtab->sh_link >= file->e_shnum)
        return 0;
    r = object_read(object, symtab->sh_offset, symtab->sh_size, &ret->symbols)
            ?: object_read(object, sections[symtab->sh_link].sh_offset,
                           sections[symtab->sh_link].sh_size, &ret->names);
    for (size_t i = 0; r == 0 && i < ret->symbols.size / sizeof(Elf64_Sym); i++) {
        const Elf64_Sym *symbol = (const Elf64_Sym *)ret->symbols.data + i;
        uint64_t start =
            symbol->st_shndx < file->e_shnum
                ? address_of(symbol, &sections[symbol->st_shndx], in_place ? object->address : 0)
                : 0;

        if (start && symbol->st_size && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            symbol->st_name < ret->names.size)
            VECTOR_PUSH(&ret->list, (struct object_function){start, symbol->st_size,
                                                             ret->names.data + symbol->st_name});
    }
    return r;
}

static int compare_starts(const void *a, const void *b)
{
    return COMPARE(((const struct object_function *)a)->start,
                   ((const struct object_function *)b)->start);
}

void object_functions_sort(struct object_functions *functions)
{
    VECTOR_SORT(&functions->list, compare_starts);
}

void object_function_load(const struct object_function *function, const struct code_class *class,
                          struct sink *sink)
{
    AUTO_BUFFER struct buffer details = {};

    symbol_detail_add(&details, DETAIL_CALL_FRAME, function->call_frame.data,
                      function->call_frame.size);
    /* Many symbols can share one endless name, so no more is looked at than can be kept. */
    sink_load(sink, function->start, function->size,
              &(struct symbol_parts){class, function->name,
                                     .name_length = strnlen(function->name, 4UL * SYMBOL_TEXT_MAX),
                                     .details = details.data, details.size});
}

void object_functions_free(struct object_functions *functions)
{
    VECTOR_FOREACH (function, &functions->list)
        buffer_free(&function->call_frame);
    free(functions->list.items);
    buffer_free(&functions->sections);
    buffer_free(&functions->symbols);
    buffer_free(&functions->names);
}

uint64_t object_symbol_address(const struct object_functions *functions, size_t index)
{
    const Elf64_Sym *symbols = (const void *)functions->symbols.data;
    const Elf64_Shdr *sections = (const void *)functions->sections.data;

    if (index >= functions->symbols.size / sizeof(*symbols) ||
        symbols[index].st_shndx >= functions->sections.size / sizeof(*sections))
        return 0;
    return address_of(&symbols[index], &sections[symbols[index].st_shndx], 0);
}
