#include "runtimes/assembly/image.h"

#include <errno.h>

#define DOS_MAGIC 0x5a4d
#define PE_MAGIC 0x4550
#define PE32_MAGIC 0x10b
#define PE32_DIRECTORIES 96 /* where they are in the optional header */
#define PE64_DIRECTORIES 112
#define READY_TO_RUN_MAGIC 0x525452
#define READY_TO_RUN_SECTIONS_MAX 64

enum {
    DIRECTORY_DEBUG = 6,
    DIRECTORY_CLI = 14
};
enum {
    SECTION_FUNCTIONS = 102,
    SECTION_ENTRIES = 103,
    SECTION_DEBUG_INFO = 105,
    SECTION_THUNKS = 106
};
struct dos_header {
    uint16_t magic, unused[29];
    uint32_t pe_header;
};

struct pe_header {
    uint32_t magic;
    uint16_t machine, sections;
    uint32_t unused[3];
    uint16_t optional_size, flags;
};

struct cli_header {
    uint32_t size, version;
    struct image_range metadata;
    uint32_t flags, entry;
    struct image_range unused[5], native_header;
};

struct ready_to_run_header {
    uint32_t magic, version, flags, sections;
};

int image_read(const struct image *image, struct image_source *source, uint64_t address, void *ret,
               size_t size)
{
    for (const struct image_section *in = image->sections;
         in < image->sections + IMAGE_SECTIONS_MAX; in++) {
        uint64_t offset = address - in->address;

        if (offset < in->file_size && size <= in->file_size - offset)
            return source->read(source, source->mapped ? address : in->file_offset + offset, ret,
                                size);
    }
    return -EUCLEAN;
}

static void parse_ready_to_run(struct image *image, struct image_source *source, uint64_t address)
{
    struct ready_to_run_header header;
    struct {
        uint32_t type;
        struct image_range range;
    } section;

    if (IMAGE_READ(image, source, address, header) < 0 || header.magic != READY_TO_RUN_MAGIC)
        return;
    for (size_t i = 0;
         i < MIN(header.sections, READY_TO_RUN_SECTIONS_MAX) &&
         IMAGE_READ(image, source, address + sizeof(header) + i * sizeof(section), section) == 0;
         i++) {
        if (section.type == SECTION_FUNCTIONS)
            image->functions = section.range;
        else if (section.type == SECTION_DEBUG_INFO)
            image->debug_info = section.range;
        else if (section.type == SECTION_ENTRIES)
            image->entries = section.range;
        else if (section.type == SECTION_THUNKS)
            image->thunks = section.range;
    }
}

int image_parse(struct image_source *source, struct image *ret)
{
    struct image parsed = {}, *image = &parsed;
    struct image_range directories[DIRECTORY_CLI + 1];
    struct dos_header dos;
    struct pe_header pe;
    struct cli_header cli;
    uint16_t magic;

    if (source->read(source, 0, &dos, sizeof(dos)) < 0 || dos.magic != DOS_MAGIC ||
        source->read(source, dos.pe_header, &pe, sizeof(pe)) < 0 || pe.magic != PE_MAGIC)
        return -EUCLEAN;

    uint64_t optional = dos.pe_header + sizeof(pe);

    if (source->read(source, optional, &magic, sizeof(magic)) < 0 ||
        source->read(source, optional + (magic == PE32_MAGIC ? PE32_DIRECTORIES : PE64_DIRECTORIES),
                     directories, sizeof(directories)) < 0 ||
        source->read(source, optional + pe.optional_size, image->sections,
                     MIN(pe.sections, IMAGE_SECTIONS_MAX) * sizeof(image->sections[0])) < 0)
        return -EUCLEAN;
    if (IMAGE_READ(image, source, directories[DIRECTORY_CLI].address, cli) == 0) {
        image->metadata = cli.metadata;
        parse_ready_to_run(image, source, cli.native_header.address);
    }
    image->debug_directory = directories[DIRECTORY_DEBUG];
    *ret = parsed;
    return 0;
}
