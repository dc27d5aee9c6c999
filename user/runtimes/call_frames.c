#include "runtimes/call_frames.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/text.h"

#define SECTION_SIZE_MAX (16 * MIB)
#define ENTRY_SIZE_MAX (64 * KIB)
#define FORMAT_MASK 0x0f
#define ENTRY_ALIGNMENT 8

struct frame_section {
    struct object_functions *functions;
    struct buffer bytes, relocations;
    uint64_t address;
    bool adds_functions; /* there is no symbol table, so each entry stands for one */
};

static int read_entry(const struct frame_section *section, Dwarf_Off offset, Dwarf_Off *ret_next,
                      Dwarf_CFI_Entry *ret)
{
    static const unsigned char identity[EI_NIDENT] = {
        [EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB};
    Elf_Data data = {.d_buf = section->bytes.data, .d_size = section->bytes.size};

    return dwarf_next_cfi(identity, &data, true, offset, ret_next, ret);
}

/* Without the base that the encoding may name. */
static uint64_t take_pointer(struct cursor *in, uint8_t encoding)
{
    uint8_t format = encoding & FORMAT_MASK;
    bool is_short = format == DW_EH_PE_sdata4 || format == DW_EH_PE_udata4;
    const void *bytes = cursor_take(in, is_short ? sizeof(uint32_t) : sizeof(uint64_t));
    uint64_t value = 0;

    in->failed |= !is_short && format != DW_EH_PE_absptr && format != DW_EH_PE_sdata8 &&
                  format != DW_EH_PE_udata8;
    if (bytes)
        memcpy(&value, bytes, is_short ? sizeof(uint32_t) : sizeof(uint64_t));
    return format == DW_EH_PE_sdata4 ? (uint64_t)(int32_t)value : value;
}

/* How the entries of a CIE give their addresses, or -1. Each letter has its part of the data. */
static int find_encoding(const Dwarf_CIE *cie)
{
    struct cursor data = {(const char *)cie->augmentation_data, cie->augmentation_data_size};

    if (cie->augmentation[0] != 'z')
        return cie->augmentation[0] ? -1 : DW_EH_PE_absptr;
    for (const char *letter = cie->augmentation + 1; *letter; letter++) {
        const uint8_t *encoding = cursor_take(&data, 1);

        if (!encoding || !strchr("LPR", *letter))
            return -1;
        if (*letter == 'R')
            return *encoding;
        if (*letter == 'P')
            take_pointer(&data, *encoding);
    }
    return DW_EH_PE_absptr;
}

static int compare_relocations(const void *a, const void *b)
{
    return COMPARE(((const Elf64_Rela *)a)->r_offset, ((const Elf64_Rela *)b)->r_offset);
}

/* In an object that was never linked, only a relocation says which function an entry is for. */
static uint64_t take_start(const struct frame_section *section, struct cursor *in, uint8_t encoding)
{
    Elf64_Rela key = {in->data - section->bytes.data};
    uint64_t value = take_pointer(in, encoding);
    const Elf64_Rela *relocation =
        section->relocations.size
            ? bsearch(&key, section->relocations.data, section->relocations.size / sizeof(key),
                      sizeof(key), compare_relocations)
            : NULL;

    if (relocation)
        return object_symbol_address(section->functions, ELF64_R_SYM(relocation->r_info)) +
               relocation->r_addend;
    return value +
           ((encoding & ~FORMAT_MASK) == DW_EH_PE_pcrel ? section->address + key.r_offset : 0);
}

/* Takes the content. */
static void add_entry(struct buffer *out, uint32_t id, struct buffer *content)
{
    uint32_t length =
        roundup(sizeof(id) + content->size + sizeof(length), ENTRY_ALIGNMENT) - sizeof(length);

    BUFFER_ADD(out, length);
    BUFFER_ADD(out, id);
    buffer_add(out, content->data, content->size);
    buffer_add(out, (char[ENTRY_ALIGNMENT]){DW_CFA_nop}, length - sizeof(id) - content->size);
    buffer_free(content);
}

/* One CIE and one FDE, with plain addresses and no augmentation. */
static void write_frame(const Dwarf_CIE *cie, struct cursor instructions,
                        struct object_function *function)
{
    /* The version, and the augmentation's NUL. Then two factors, as LEB128 numbers of one byte. */
    uint8_t head[] = {1, 0, cie->code_alignment_factor, cie->data_alignment_factor & 0x7f,
                      cie->return_address_register};
    uint64_t range[] = {0, function->size};
    struct buffer content = {};

    BUFFER_ADD(&content, head);
    buffer_add(&content, cie->initial_instructions,
               cie->initial_instructions_end - cie->initial_instructions);
    add_entry(&function->call_frame, 0, &content);
    BUFFER_ADD(&content, range);
    buffer_add(&content, instructions.data, instructions.left);
    add_entry(&function->call_frame, function->call_frame.size + sizeof(uint32_t), &content);
}

static int compare_start(const void *key, const void *item)
{
    return COMPARE(*(const uint64_t *)key, ((const struct object_function *)item)->start);
}

static void take_fde(const struct frame_section *section, const Dwarf_FDE *fde)
{
    struct cursor in = {(const char *)fde->start, fde->end - fde->start};
    Dwarf_CFI_Entry common;
    Dwarf_Off next;

    if (in.left > ENTRY_SIZE_MAX || read_entry(section, fde->CIE_pointer, &next, &common) != 0 ||
        !dwarf_cfi_cie_p(&common) || next - fde->CIE_pointer > KIB)
        return;

    int encoding = find_encoding(&common.cie);
    uint64_t start = take_start(section, &in, encoding);
    uint64_t size = take_pointer(&in, encoding);

    if (encoding < 0 || in.failed)
        return;

    struct object_function *function =
        section->adds_functions
            ? VECTOR_PUSH(&section->functions->list, (struct object_function){start, size})
            : VECTOR_SEARCH(&section->functions->list, &start, compare_start);

    if (common.cie.augmentation[0] == 'z')
        cursor_block(&in);
    if (!in.failed && function && !function->call_frame.size &&
        common.cie.code_alignment_factor <= ENTRY_ALIGNMENT &&
        common.cie.data_alignment_factor <= ENTRY_ALIGNMENT &&
        common.cie.data_alignment_factor >= -ENTRY_ALIGNMENT)
        write_frame(&common.cie, in, function);
}

static int read_section(struct object *object, const Elf64_Shdr *header, struct buffer *ret)
{
    return header->sh_size > SECTION_SIZE_MAX
               ? -E2BIG
               : object_read(object, header->sh_offset, header->sh_size, ret);
}

static int read_frame_section(struct object *object, struct frame_section *section)
{
    const struct object_functions *functions = section->functions;
    const Elf64_Shdr *headers = (const void *)functions->sections.data;
    size_t count = functions->sections.size / sizeof(*headers), index = 0;
    AUTO_BUFFER struct buffer names = {};

    if (functions->section_names >= count ||
        read_section(object, &headers[functions->section_names], &names) < 0)
        return -ENOENT;
    while (index < count && (headers[index].sh_name >= names.size ||
                             !text_equal(names.data + headers[index].sh_name, ".eh_frame")))
        index++;
    if (index == count)
        return -ENOENT;
    section->address = headers[index].sh_addr;
    for (size_t i = 0; i < count; i++)
        if (headers[i].sh_type == SHT_RELA && headers[i].sh_info == index)
            return read_section(object, &headers[i], &section->relocations)
                       ?: read_section(object, &headers[index], &section->bytes);
    return read_section(object, &headers[index], &section->bytes);
}

/* Returns where the entries end. */
static Dwarf_Off take_entries(const struct frame_section *section)
{
    Dwarf_CFI_Entry entry;
    Dwarf_Off at = 0;

    for (Dwarf_Off next; at < section->bytes.size && read_entry(section, at, &next, &entry) == 0;
         at = next)
        if (!dwarf_cfi_cie_p(&entry))
            take_fde(section, &entry.fde);
    return MIN(at, section->bytes.size);
}

void object_read_call_frames(struct object *object, struct object_functions *functions)
{
    struct frame_section section = {functions};

    object_functions_sort(functions);
    if (read_frame_section(object, &section) == 0 && object_held(object))
        take_entries(&section);
    buffer_free(&section.bytes);
    buffer_free(&section.relocations);
}

size_t call_frames_list_functions(struct cursor bytes, uint64_t address,
                                  struct object_functions *ret)
{
    size_t size = take_entries(&(struct frame_section){
        ret, {(char *)bytes.data, bytes.left}, .address = address, .adds_functions = true});

    object_functions_sort(ret);
    return size;
}
