#pragma once

#include "arch/arch.h"
#include "runtimes/runtime.h"

#include "bpf/runtimes/coreclr/method.h"
#include "runtimes/coreclr/image.h"
#include "runtimes/coreclr/metadata.h"

struct module {
    struct coreclr_module_id id;
    uint64_t base, size;
    bool mapped, optimized;
    char *name;

    /* Where else its image is, for when it has left the target's memory. */
    struct buffer copy;
    char *path;
    uint64_t inode, file_offset;
    uint32_t device;

    bool tried, announced; /* to read it; the code that has no events */
    struct image image;
    struct shared_metadata *shared;
    const struct metadata *metadata; /* NULL if it cannot be had */
};

struct code_range {
    uint64_t start, end;
};

#define IMAGE_LINE_SIZE 512

/* A piece of a module's image, as it was read from the target. */
struct image_line {
    struct coreclr_module_id module;
    uint64_t start;
    char bytes[IMAGE_LINE_SIZE];
};

/* What is kept for one process. */
struct clr {
    struct instance *instance;
    const struct coreclr_layout *layout;
    VECTOR(struct module *) modules; /* oldest first */
    size_t module_bytes;
    VECTOR(struct code_range) blocks;  /* of stubs, named as a whole */
    VECTOR(struct code_range) scanned; /* of the code heaps, for such blocks */
    uint64_t next_scan;
    struct image_line lines[251];
};

/* layout.c */
int coreclr_read_layout(struct elf_file *file, struct build *build);

/* modules.c. A module stays valid until the next modules_add() or modules_trim(). */
void modules_add(struct clr *clr, const struct coreclr_module *seen);
void modules_add_bytes(struct clr *clr, const struct coreclr_module_bytes *chunk, size_t size);
void modules_trim(struct clr *clr);
void modules_free(struct clr *clr);
/* NULL if it was not announced and is gone. */
struct module *modules_find(struct clr *clr, struct coreclr_module_id id);
/* Fills in the size and the bounds of a precompiled method. Returns the module with its code. */
struct module *modules_measure(struct clr *clr, struct coreclr_method *method);
/* Where the precompiled code of a row of the MethodDef table begins, or 0. */
uint64_t modules_entry(struct clr *clr, const struct module *module, uint32_t row);

/* name.c */
void coreclr_load(struct clr *clr, struct coreclr_method *method, struct sink *sink);
void coreclr_spell_without_tier(const struct symbol *symbol, struct buffer *name);

/* stubs.c */
enum stub_page {
    PAGE_COUNTING,
    PAGE_FIXUP,
    PAGE_PRECODE,
    PAGE_KINDS
};
int stubs_probe_pages(struct elf_file *file, struct build *build);
void stubs_decode(struct clr *clr, const struct event *event, struct sink *sink);
void stubs_load_block(struct clr *clr, uint64_t start, uint64_t size, const char *kind,
                      struct sink *sink);
/* A block in a code heap, whose header is a small number. */
void stubs_load_fragment(struct clr *clr, uint64_t start, uint64_t room, uint64_t header,
                         struct sink *sink);
void stubs_forget_blocks(struct clr *clr, uint64_t start, uint64_t size);
/* Names the executable memory that no code heap holds, or only the write barriers. */
void stubs_walk_mappings(struct clr *clr, bool all, struct sink *sink);

/* heaps.c */
struct range_section {
    struct code_range range;
    uint64_t heap, module; /* a code heap, or a module with precompiled code, or neither */
    bool collectible;
};

typedef VECTOR(struct range_section) section_list;

#define STUB_HEADER_MAX 15

int heaps_list_sections(struct clr *clr, section_list *sections);
/* The starts of all in a code heap from `from` on, in order, and then the heap's end. */
int heaps_list_starts(struct clr *clr, const struct range_section *section, uint64_t from,
                      address_list *starts);
bool heaps_has_start(struct clr *clr, const struct range_section *section, uint64_t start);
/* .NET 8 and 9 do not report the blocks of helpers for precompiled code: looks for new ones. */
void heaps_scan_for_stubs(struct clr *clr, struct sink *sink);

/* rundown.c */
int coreclr_rundown(struct clr *clr, struct sink *sink);

static inline uint64_t clr_follow(struct clr *clr, uint64_t address)
{
    return coreclr_follow(clr->instance->target, address);
}
