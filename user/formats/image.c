#include "formats/image.h"

#include "arch/arch.h"
#include "base/io.h"
#include "base/text.h"
#include "formats/dwarf_sources.h"
#include "journal/batch.h"
#include "symbols/symbol_detail.h"

#define PART_NAME_MAX 128

enum section {
    SECTION_NONE,
    SECTION_TEXT,
    SECTION_NOTE,
    SECTION_SYMBOLS,
    SECTION_STRINGS,
    SECTION_RECORDS,
    SECTION_INFO,
    SECTION_ABBREVIATIONS,
    SECTION_LINES,
    SECTION_NAMES,
    SECTIONS,
};

static const struct {
    const char *name;
    Elf64_Shdr header;
} kinds[SECTIONS] = {
    [SECTION_NONE] = {""},
    [SECTION_TEXT] = {".text", {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_EXECINSTR}},
    [SECTION_NOTE] = {".note.gnu.build-id", {.sh_type = SHT_NOTE, .sh_addralign = 4}},
    [SECTION_SYMBOLS] = {".symtab",
                         {.sh_type = SHT_SYMTAB,
                          .sh_link = SECTION_STRINGS,
                          .sh_info = 1,
                          .sh_entsize = sizeof(Elf64_Sym)}},
    [SECTION_STRINGS] = {".strtab", {.sh_type = SHT_STRTAB}},
    [SECTION_RECORDS] = {".jitsym", {.sh_type = SHT_PROGBITS}},
    [SECTION_INFO] = {".debug_info", {.sh_type = SHT_PROGBITS}},
    [SECTION_ABBREVIATIONS] = {".debug_abbrev", {.sh_type = SHT_PROGBITS}},
    [SECTION_LINES] = {".debug_line", {.sh_type = SHT_PROGBITS}},
    [SECTION_NAMES] = {".shstrtab", {.sh_type = SHT_STRTAB}},
};

static void add_symbol(struct buffer content[SECTIONS], uint64_t start, uint64_t size,
                       const char *name)
{
    Elf64_Sym symbol = {.st_name = content[SECTION_STRINGS].size,
                        .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
                        .st_shndx = SECTION_TEXT,
                        .st_value = start,
                        .st_size = size};

    if (size == 0)
        return;
    BUFFER_ADD(&content[SECTION_SYMBOLS], symbol);
    buffer_add(&content[SECTION_STRINGS], name, strlen(name) + 1);
}

static void add_symbols(struct buffer content[SECTIONS], const struct range *place, uint64_t end,
                        bool split)
{
    struct cursor stubs = symbol_detail_find(place->symbol, DETAIL_STUBS);
    struct cursor parts =
        split && !stubs.left ? symbol_detail_find(place->symbol, DETAIL_PARTS) : stubs;
    const char *name = place->symbol->name;
    char part_name[PART_NAME_MAX];
    uint32_t done = 0;

    for (struct span part = {}; span_next(&parts, &part);) {
        if (part.offset < done || (uint64_t)part.offset + part.size > place->size)
            continue;
        text_clean(part_name, sizeof(part_name), part.text, strlen(part.text));

        AUTO_FREE char *whole = xprintf("%s %s#%lu", name, part_name, part.number);

        add_symbol(content, place->start + done, part.offset - done, name);
        add_symbol(content, place->start + part.offset, part.size, stubs.left ? part_name : whole);
        done = part.offset + part.size;
    }
    add_symbol(content, place->start + done, end - place->start - done, name);
}

/* Returns where the code ends. */
static uint64_t fill(struct buffer content[SECTIONS], const struct table *places,
                     const struct elf_build_id *id, bool split, source_decoder *decode)
{
    Elf64_Nhdr note = {sizeof(ELF_NOTE_GNU), sizeof(*id), NT_GNU_BUILD_ID};
    uint64_t end = IMAGE_TEXT_START;

    BUFFER_ADD(&content[SECTION_NOTE], note);
    BUFFER_ADD(&content[SECTION_NOTE], ELF_NOTE_GNU);
    BUFFER_ADD(&content[SECTION_NOTE], *id);
    BUFFER_ADD(&content[SECTION_SYMBOLS], (Elf64_Sym){});
    BUFFER_ADD(&content[SECTION_STRINGS], "");
    TABLE_FOREACH (place, places) {
        CLEANUP(source_table_free) struct source_table sources;

        decode(place, &sources);
        end = range_end(place) + (sources.has_inlined ? place->size : 0);
        add_symbols(content, place, end, split);
    }
    for (uint64_t address = 0; batch_encode_table(places, &address, &content[SECTION_RECORDS]);)
        continue;
    return end;
}

static int write_headers(int fd, uint64_t text_end, uint64_t sections)
{
    struct {
        Elf64_Ehdr file;
        Elf64_Phdr text;
    } headers = {
        .file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                             EV_CURRENT},
                 .e_type = ET_DYN,
                 .e_machine = ARCH_ELF,
                 .e_version = EV_CURRENT,
                 .e_phoff = sizeof(Elf64_Ehdr),
                 .e_shoff = sections,
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 .e_phentsize = sizeof(Elf64_Phdr),
                 .e_phnum = 1,
                 .e_shentsize = sizeof(Elf64_Shdr),
                 .e_shnum = SECTIONS,
                 .e_shstrndx = SECTION_NAMES},
        .text = {PT_LOAD, PF_R | PF_X, .p_filesz = text_end, .p_memsz = text_end,
                 .p_align = IMAGE_TEXT_START},
    };

    return write_all_at(fd, &headers, sizeof(headers), 0);
}

/* Not through libelf, which would need all the code in memory, and would fill the file's holes. */
int image_write(int fd, const struct table *places, const struct table *extras,
                const struct elf_build_id *id, bool split, source_decoder *decode)
{
    struct buffer content[SECTIONS] = {};
    Elf64_Shdr sections[SECTIONS];
    uint64_t text_end = fill(content, places, id, split, decode), at = text_end;
    int r = 0;

    for (uint64_t address = 0; batch_encode_table(extras, &address, &content[SECTION_RECORDS]);)
        continue;
    dwarf_sources_encode(places, text_end, decode,
                         &(struct dwarf_sections){&content[SECTION_INFO],
                                                  &content[SECTION_ABBREVIATIONS],
                                                  &content[SECTION_LINES]});
    for (int i = 0; i < SECTIONS; i++) {
        sections[i] = kinds[i].header;
        sections[i].sh_name = content[SECTION_NAMES].size;
        buffer_add(&content[SECTION_NAMES], kinds[i].name, strlen(kinds[i].name) + 1);
    }
    sections[SECTION_TEXT].sh_addr = sections[SECTION_TEXT].sh_offset = IMAGE_TEXT_START;
    sections[SECTION_TEXT].sh_size = text_end - IMAGE_TEXT_START;
    for (int i = SECTION_TEXT + 1; i < SECTIONS; i++) {
        sections[i].sh_offset = at = roundup(at, IMAGE_ALIGNMENT);
        sections[i].sh_size = content[i].size;
        r = r ?: write_all_at(fd, content[i].data, content[i].size, at);
        at += content[i].size;
        buffer_free(&content[i]);
    }
    at = roundup(at, IMAGE_ALIGNMENT);
    return r ?: write_all_at(fd, sections, sizeof(sections), at) ?: write_headers(fd, text_end, at);
}

static bool read_section(int fd, enum section which, struct buffer *ret)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;

    if (read_all_at(fd, &header, sizeof(header), 0) < 0 || header.e_shnum != SECTIONS ||
        read_all_at(fd, &section, sizeof(section), header.e_shoff + which * sizeof(section)) < 0 ||
        section.sh_size > (uint64_t)lseek(fd, 0, SEEK_END))
        return false;
    buffer_reserve(ret, section.sh_size);
    ret->size = section.sh_size;
    return read_all_at(fd, ret->data, ret->size, section.sh_offset) == 0;
}

int image_read_places(int fd, const struct elf_build_id *id, struct table *places)
{
    AUTO_BUFFER struct buffer note = {}, batches = {};
    CLEANUP(record_list_free) record_list records = {};

    if (!read_section(fd, SECTION_NOTE, &note) || !memmem(note.data, note.size, id, sizeof(*id)) ||
        !read_section(fd, SECTION_RECORDS, &batches))
        return -EBADMSG;
    for (struct cursor in = buffer_cursor(&batches); in.left;)
        if (batch_decode(&in, &records) < 0)
            return -EBADMSG;
    VECTOR_FOREACH (record, &records)
        table_apply(places, record);
    return 0;
}
