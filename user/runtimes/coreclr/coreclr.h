/*
 * What the files of the CoreCLR runtime share. Each process has one `struct clr`, which its
 * instance owns, and which owns the modules. Modules share equal metadata, across processes.
 */
#pragma once

#include "arch/arch.h"
#include "runtimes/runtime.h"

#include "bpf/runtimes/coreclr/method.h"
#include "runtimes/assembly/line_cache.h"
#include "runtimes/coreclr/emitted.h"
#include "runtimes/coreclr/machine.h"
#include "runtimes/coreclr/spelling.h"

/* A loaded assembly. */
struct module {
    struct coreclr_module_id id;
    uint64_t base, size;
    bool mapped, optimized, editable;
    char *name;

    /* Other sources of its image, for when it has left the target's memory. */
    struct buffer copy;
    char *path;
    uint64_t inode, file_offset;
    uint32_t device;

    bool tried;     /* reading its metadata has been attempted */
    bool announced; /* its code that has no events has been named */
    size_t listed;  /* how many of its precompiled methods the last rundown of those found */
    struct image image;
    struct shared_metadata *shared;
    struct emitted *emitted;         /* in place of those two, if it is made with Reflection.Emit */
    uint64_t emitted_read_at;        /* when that was last read from the target */
    const struct metadata *metadata; /* NULL if it cannot be had */
};

struct code_range {
    uint64_t start, end;
};

#define IMAGE_LINE_SIZE 512

/* A cached piece of a module's image, as it was read from the target. */
struct image_line {
    struct coreclr_module_id module;
    uint64_t start;
    char bytes[IMAGE_LINE_SIZE];
};

/* What is kept for one process. */
struct clr {
    struct instance *instance;
    const struct coreclr_layout *layout;
    VECTOR(struct module *) modules;      /* oldest first */
    size_t module_bytes;                  /* of their copies and metadata */
    VECTOR(struct code_range) blocks;     /* blocks of stubs that are named as a whole */
    VECTOR(struct code_range) scanned;    /* how far each heap was searched for such blocks */
    VECTOR(struct code_range) composites; /* images with the code of several assemblies */
    uint64_t next_scan;
    uint64_t listed_at;           /* when a rundown listed the methods that it is now naming */
    struct line_cache line_files; /* empty while nobody profiles */
    struct image_line lines[251];
};

/* The functions of `struct runtime`: inspect.c, decode.c, rundown.c, state.c and load.c. */
int coreclr_inspect(struct elf_file *file, struct build *build);
void coreclr_decode(struct instance *instance, const struct event *event, struct sink *sink);
int coreclr_rundown(struct instance *instance, struct sink *sink);
int coreclr_rundown_precompiled(struct instance *instance, struct sink *sink);
void coreclr_release(struct instance *instance);
void coreclr_spell_without_tier(const struct symbol *symbol, struct buffer *name);

/* state.c: the instance's state, which is made on first use. */
struct clr *clr_of(struct instance *instance);

/* layout.c: fills in the build's version and layout. Returns as inspect() does. */
int coreclr_read_layout(struct elf_file *file, struct build *build);

/* The same for a heap_reader's build, whose layout is a coreclr_thread_layout. */
int coreclr_read_thread_layout(struct elf_file *file, struct build *build);

/* threads.c */
extern const struct heap_reader coreclr_heap_reader;

/* modules.c. A module stays valid until the next modules_add() or modules_trim(). */
void modules_add(struct clr *clr, const struct coreclr_module *seen);
void modules_add_bytes(struct clr *clr, const struct coreclr_module_bytes *chunk, size_t size);
void modules_add_piece(struct clr *clr, const struct coreclr_pool_piece *piece);
/* Reads the emitted modules in a method's name from the target, where our copies may not do. */
void modules_catch_up(struct clr *clr, const struct coreclr_method *method,
                      const struct sink *sink);
void modules_trim(struct clr *clr);
void modules_free(struct clr *clr);
/* NULL if no event told of it, and the target no longer has it. */
struct module *modules_find(struct clr *clr, struct coreclr_module_id id);
/* Reads the module's metadata, if that has not been tried, and returns the module. */
struct module *modules_prepare(struct clr *clr, struct module *module);
/* The module's PDB, until the next call. NULL if it cannot be had just now. */
const struct line_file *modules_find_lines(struct clr *clr, const struct module *module);

/* precompiled.c */
/* Fills in the size and the bounds of a precompiled method. Returns the module with its code. */
struct module *precompiled_measure(struct clr *clr, struct coreclr_method *method);
/* Where the precompiled code of a row of the MethodDef table begins, or 0. */
uint64_t precompiled_entry(struct clr *clr, const struct module *module, uint32_t row);

/* lines.c: the first adds DETAIL_DEBUG_DATA, if the method has lines. */
void coreclr_add_debug_data(struct clr *clr, const struct coreclr_method *method,
                            const struct module *module, struct buffer *details);
void coreclr_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                               struct source_table *table);

/* name.c: the caller owns the name, which has no NUL. `module` is that of the method's type. */
struct buffer coreclr_spell_method(struct clr *clr, const struct coreclr_method *method,
                                   const struct module *module);

/* load.c: names the method's code, or counts it as skipped. */
void coreclr_load(struct clr *clr, struct coreclr_method *method, struct sink *sink);

/* stubs.c */
void stubs_decode(struct clr *clr, const struct event *event, struct sink *sink);
void stubs_load_block(struct clr *clr, uint64_t start, uint64_t size, const char *kind,
                      struct sink *sink);
/* Names a block in a code heap. In place of a header it has its kind, up to STUB_HEADER_MAX. */
void stubs_load_fragment(struct clr *clr, uint64_t start, uint64_t room, uint64_t header,
                         struct sink *sink);
void stubs_forget_blocks(struct clr *clr, uint64_t start, uint64_t size);
/* Names the write barriers, and with `all` the other executable memory outside the code heaps. */
void stubs_walk_mappings(struct clr *clr, bool all, struct sink *sink);
/* .NET 8 and 9 do not report the blocks of stubs in their code heaps: looks for new ones. */
void stubs_scan_heaps(struct clr *clr, struct sink *sink);

/* heaps.c */
struct range_section {
    struct code_range range;
    uint64_t heap, module; /* a code heap, or a module with precompiled code, or neither */
    bool collectible;
};

typedef VECTOR(struct range_section) section_list;

#define SECTIONS_MAX 16384
#define STUB_HEADER_MAX 15

int heaps_list_sections(struct clr *clr, section_list *sections);
/* Appends where each piece of code in a heap begins, from `from` on, and then the heap's end. */
int heaps_list_starts(struct clr *clr, const struct range_section *section, uint64_t from,
                      address_list *starts);
bool heaps_has_start(struct clr *clr, const struct range_section *section, uint64_t start);

/* The pointer at an address in the target, or 0. */
static inline uint64_t clr_follow(struct clr *clr, uint64_t address)
{
    return coreclr_follow(clr->instance->target, address);
}
