#include "binary/elf_file.h"

#include <gelf.h>

#include "base/io.h"

#define FUNCTION_SIZE_MAX (256 * KIB)
#define SECTION_SIZE_MAX (256 * MIB)
#define SEGMENTS_MAX 64
#define SYMBOL_TABLES 2

struct symbol_table {
    const Elf64_Sym *symbols;
    const char *names;
    size_t count, names_size;
};

struct elf_file {
    int fd;
    Elf *elf;
    Elf64_Phdr segments[SEGMENTS_MAX]; /* the loaded ones */
    size_t segment_count;
    uint64_t unwind_index;
    struct symbol_table tables[SYMBOL_TABLES];
    struct elf_file *donor;         /* of the second table, which it has read whole; or NULL */
    VECTOR(Elf64_Rela) relocations; /* by address */
    bool relocations_read;
    int error; /* see elf_file_error() */
};

void elf_file_note_error(struct elf_file *file, int error)
{
    if (error_is_passing(error))
        file->error = error;
}

/* libelf tells a failed read from a damaged file only by errno, which the caller has cleared. */
static void note_errno(struct elf_file *file)
{
    elf_file_note_error(file, -errno);
}

static Elf_Data *section_data(struct elf_file *file, Elf_Scn *section, Elf64_Word type)
{
    errno = 0;

    const Elf64_Shdr *header = elf64_getshdr(section);

    note_errno(file);
    if (!header || header->sh_type != type || header->sh_size > SECTION_SIZE_MAX ||
        header->sh_flags & SHF_COMPRESSED)
        return NULL;

    Elf_Data *data = elf_getdata(section, NULL);

    note_errno(file);
    return data && data->d_buf && data->d_size ? data : NULL;
}

static struct symbol_table read_symbol_table(struct elf_file *file, Elf64_Word type)
{
    Elf *elf = file->elf;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const Elf_Data *symbols = section_data(file, section, type);

        if (!symbols)
            continue;

        const Elf_Data *names =
            section_data(file, elf_getscn(elf, elf64_getshdr(section)->sh_link), SHT_STRTAB);

        if (!names || ((const char *)names->d_buf)[names->d_size - 1] != '\0')
            break;
        return (struct symbol_table){symbols->d_buf, names->d_buf,
                                     symbols->d_size / sizeof(Elf64_Sym), names->d_size};
    }
    return (struct symbol_table){};
}

static int check_header(int fd, struct reason *reason)
{
    Elf64_Ehdr header;
    int r = read_all_at(fd, &header, sizeof(header), 0);

    if (r < 0 && r != -ENODATA)
        return refuse(reason, r, "cannot read the file: %m");
    if (r < 0 || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return refuse(reason, -ENOEXEC, "not an ELF file");
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
        header.e_machine != ARCH_ELF)
        return refuse(reason, -ENOEXEC, "not an ELF file for " ARCH_NAME);
    if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
        return refuse(reason, -ENOEXEC, "neither an executable nor a shared library");
    /* With extended numbering the file would choose how much libelf allocates. */
    if ((header.e_shnum == 0 && header.e_shoff != 0) || header.e_phnum == PN_XNUM)
        return refuse(reason, -ENOEXEC, "the ELF file has too many sections or segments");
    return 0;
}

int elf_file_open(int fd, struct elf_file **ret, struct reason *reason)
{
    AUTO(elf_file_free) struct elf_file *file = NEW(struct elf_file);
    int r = check_header(fd, reason);
    size_t count;

    if (r < 0)
        return r;
    elf_version(EV_CURRENT);
    file->fd = fd;
    errno = 0;
    file->elf = elf_begin(fd, ELF_C_READ, NULL);

    const Elf64_Phdr *segments = elf64_getphdr(file->elf);

    note_errno(file);
    if (file->error < 0)
        return refuse(reason, file->error, "cannot read the file: %m");
    if (!segments || elf_getphdrnum(file->elf, &count) < 0)
        return refuse(reason, -ENOEXEC, "the ELF file is damaged: %s", elf_errmsg(-1));
    for (size_t i = 0; i < count && file->segment_count < SEGMENTS_MAX; i++)
        if (segments[i].p_type == PT_LOAD)
            file->segments[file->segment_count++] = segments[i];
        else if (segments[i].p_type == PT_GNU_EH_FRAME)
            file->unwind_index = segments[i].p_vaddr;
    file->tables[0] = read_symbol_table(file, SHT_DYNSYM);
    file->tables[1] = read_symbol_table(file, SHT_SYMTAB);
    *ret = TAKE(file);
    return 0;
}

static void free_own(struct elf_file *file)
{
    elf_end(file->elf);
    free(file->relocations.items);
    free(file);
}

void elf_file_free(struct elf_file *file)
{
    if (file->donor)
        free_own(file->donor);
    free_own(file);
}

bool elf_file_has_symbol_table(const struct elf_file *file)
{
    return file->tables[1].count;
}

bool elf_file_adopt_symbols(struct elf_file *file, int fd)
{
    AUTO(elf_file_free) struct elf_file *donor = NULL;
    struct reason reason;

    if (elf_file_open(fd, &donor, &reason) < 0 || !elf_file_has_symbol_table(donor))
        return false;
    file->tables[1] = donor->tables[1];
    file->donor = TAKE(donor);
    return true;
}

bool elf_file_has_adopted_symbols(const struct elf_file *file)
{
    return file->donor;
}

struct cursor elf_file_section(struct elf_file *file, const char *name, uint64_t *ret_address)
{
    size_t names;

    if (elf_getshdrstrndx(file->elf, &names) < 0 ||
        !section_data(file, elf_getscn(file->elf, names), SHT_STRTAB))
        return (struct cursor){};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        const char *own = header ? elf_strptr(file->elf, names, header->sh_name) : NULL;
        const Elf_Data *data =
            own && strcmp(own, name) == 0 ? section_data(file, section, header->sh_type) : NULL;

        if (data && ret_address)
            *ret_address = header->sh_addr;
        if (data)
            return (struct cursor){data->d_buf, data->d_size};
    }
    return (struct cursor){};
}

static struct elf_symbol describe(const struct symbol_table *table, const Elf64_Sym *symbol)
{
    return (struct elf_symbol){table->names + symbol->st_name, symbol->st_value, symbol->st_size,
                               ELF64_ST_TYPE(symbol->st_info) == STT_FUNC};
}

bool elf_file_next_symbol(struct elf_file *file, size_t *position, struct elf_symbol *ret)
{
    size_t first = file->tables[0].count;

    while (*position < first + file->tables[1].count) {
        const struct symbol_table *table = &file->tables[*position >= first];
        const Elf64_Sym *symbol = &table->symbols[*position - (*position >= first ? first : 0)];

        ++*position;
        if (symbol->st_shndx == SHN_UNDEF || symbol->st_name >= table->names_size)
            continue;
        *ret = describe(table, symbol);
        return true;
    }
    return false;
}

/* Its index in .dynsym, or 0. */
static size_t find_import(const struct elf_file *file, const char *name)
{
    const struct symbol_table *table = &file->tables[0];

    for (size_t i = 1; i < table->count; i++)
        if (table->symbols[i].st_shndx == SHN_UNDEF &&
            table->symbols[i].st_name < table->names_size &&
            strcmp(table->names + table->symbols[i].st_name, name) == 0)
            return i;
    return 0;
}

bool elf_file_imports(const struct elf_file *file, const char *name)
{
    return find_import(file, name);
}

int elf_file_import_pointer(struct elf_file *file, const char *name, uint64_t *ret)
{
    size_t symbol = find_import(file, name), found = 0, total = 0;

    for (Elf_Scn *section = NULL;
         symbol && total < SECTION_SIZE_MAX && (section = elf_nextscn(file->elf, section));) {
        const Elf_Data *data = section_data(file, section, SHT_RELA);

        for (size_t i = 0; data && i < data->d_size / sizeof(Elf64_Rela); i++) {
            const Elf64_Rela *relocation = (const Elf64_Rela *)data->d_buf + i;

            if (ELF64_R_SYM(relocation->r_info) == symbol && !found++)
                *ret = relocation->r_offset;
        }
        total += data ? data->d_size : 0;
    }
    return found == 1 ? 0 : found ? -ENOTUNIQ : -ENOENT;
}

int elf_file_symbol(struct elf_file *file, const char *name, struct elf_symbol *ret)
{
    size_t length = strlen(name);
    struct elf_symbol found = {};

    for (const struct symbol_table *table = file->tables; table < file->tables + SYMBOL_TABLES;
         table++) {
        for (size_t i = 0; i < table->count; i++) {
            const Elf64_Sym *symbol = &table->symbols[i];
            size_t end = symbol->st_name + length;

            /* By its end first, since C++ names all begin alike. */
            if (end >= table->names_size || table->names[end] || symbol->st_shndx == SHN_UNDEF ||
                memcmp(table->names + symbol->st_name, name, length) != 0)
                continue;
            if (found.name && found.address != symbol->st_value)
                return -ENOTUNIQ;
            found = describe(table, symbol);
        }
    }
    if (!found.name)
        return -ENOENT;
    *ret = found;
    return 0;
}

static const Elf64_Phdr *segment_of(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (address - file->segments[i].p_vaddr < file->segments[i].p_filesz)
            return &file->segments[i];
    return NULL;
}

static uint64_t bytes_from(const Elf64_Phdr *segment, uint64_t address)
{
    return segment ? segment->p_filesz - (address - segment->p_vaddr) : 0;
}

int elf_file_read(struct elf_file *file, uint64_t address, void *ret, size_t size)
{
    const Elf64_Phdr *segment = segment_of(file, address);

    if (!segment || size > bytes_from(segment, address))
        return -EFAULT;

    int r = read_all_at(file->fd, ret, size, segment->p_offset + address - segment->p_vaddr);

    elf_file_note_error(file, r);
    return r < 0 ? -EFAULT : 0;
}

struct machine_code elf_file_function_code(struct elf_file *file, const struct elf_symbol *function)
{
    size_t size = function->size <= FUNCTION_SIZE_MAX ? function->size : 0;
    struct machine_code code = {xmalloc(size), size, function->address};

    if (elf_file_read(file, function->address, code.bytes, size) < 0)
        code.size = 0;
    return code;
}

int elf_file_read_string(struct elf_file *file, uint64_t address, char *ret, size_t size)
{
    size_t length = MIN(size - 1, bytes_from(segment_of(file, address), address));

    ret[length] = '\0';
    return elf_file_read(file, address, ret, length);
}

static int compare_relocations(const void *a, const void *b)
{
    return COMPARE(((const Elf64_Rela *)a)->r_offset, ((const Elf64_Rela *)b)->r_offset);
}

static void read_relocations(struct elf_file *file)
{
    size_t total = 0;

    file->relocations_read = true;
    for (Elf_Scn *section = NULL;
         total < SECTION_SIZE_MAX && (section = elf_nextscn(file->elf, section));) {
        const Elf_Data *data = section_data(file, section, SHT_RELA);

        for (size_t i = 0; data && i < data->d_size / sizeof(Elf64_Rela); i++) {
            const Elf64_Rela *relocation = (const Elf64_Rela *)data->d_buf + i;

            if (ELF64_R_TYPE(relocation->r_info) == ARCH_RELATIVE_RELOCATION)
                VECTOR_PUSH(&file->relocations, *relocation);
        }
        total += data ? data->d_size : 0;
    }
    /* Linkers sort them, as a rule. */
    for (size_t i = 1; i < file->relocations.count; i++)
        if (compare_relocations(&file->relocations.items[i - 1], &file->relocations.items[i]) > 0)
            VECTOR_SORT(&file->relocations, compare_relocations);
}

int elf_file_read_pointer(struct elf_file *file, uint64_t address, uint64_t *ret)
{
    if (!file->relocations_read)
        read_relocations(file);

    const Elf64_Rela *relocation =
        VECTOR_SEARCH(&file->relocations, &(Elf64_Rela){.r_offset = address}, compare_relocations);

    if (!relocation)
        return elf_file_read(file, address, ret, sizeof(*ret));
    *ret = relocation->r_addend;
    return 0;
}

void elf_file_find_pointers(struct elf_file *file, uint64_t address, address_list *places)
{
    if (!file->relocations_read)
        read_relocations(file);
    VECTOR_FOREACH (relocation, &file->relocations)
        if ((uint64_t)relocation->r_addend == address)
            VECTOR_PUSH(places, relocation->r_offset);
}

size_t elf_file_count_pointers(struct elf_file *file, uint64_t address)
{
    AUTO_VECTOR address_list places = {};

    elf_file_find_pointers(file, address, &places);
    return places.count;
}

int elf_file_code_offset(const struct elf_file *file, uint64_t address, uint64_t *ret)
{
    const Elf64_Phdr *segment = segment_of(file, address);

    if (!segment || !(segment->p_flags & PF_X))
        return -EFAULT;
    *ret = segment->p_offset + address - segment->p_vaddr;
    return 0;
}

int elf_file_error(const struct elf_file *file)
{
    return file->error;
}

int elf_file_descriptor(const struct elf_file *file)
{
    return file->fd;
}

const Elf64_Phdr *elf_file_segments(const struct elf_file *file, size_t *ret_count)
{
    *ret_count = file->segment_count;
    return file->segments;
}

uint64_t elf_file_entry(const struct elf_file *file)
{
    const Elf64_Ehdr *header = elf64_getehdr(file->elf);

    return header ? header->e_entry : 0;
}

uint64_t elf_file_unwind_index(const struct elf_file *file)
{
    return file->unwind_index;
}
