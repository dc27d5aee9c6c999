/*
 * What differs in CoreCLR from one processor to another. The file that is named for the
 * architecture implements it. `version` is always the runtime's major version.
 */
#pragma once

#include "bpf/event.h"
#include "bpf/runtimes/coreclr/layout.h"
#include "runtimes/assembly/image.h"

/* The offsets that are known without a data contract. */
void coreclr_builtin_layout(unsigned version, struct coreclr_layout *layout);

struct coreclr_thread_layout {
    uint64_t s_pThreadStore; /* at link time; or 0, and the next has its address at run time */
    uint64_t dac_entry;      /* in g_dacTable, at link time */
    struct {
        uint16_t FirstThreadLink;
    } ThreadStore;
    struct {
        uint16_t LinkNext, OSId, GCHandle;
    } Thread;
    struct {
        uint16_t m_StringLength, m_FirstChar;
    } String;
};

/* That of .NET 8, which has no data contract. Its `dac_entry` is from the table's start. */
extern const struct coreclr_thread_layout coreclr_thread_layout_8;

/* The kinds of page that repeat one stub, in the order of their probes in enum coreclr_site. */
enum stub_page {
    PAGE_COUNTING,
    PAGE_FIXUP,
    PAGE_PRECODE,
    PAGE_KINDS
};

#define STUB_TEMPLATE_SIZE 9

/* The first bytes of each such stub: enough to recognize it in a file or in memory. */
extern const uint8_t coreclr_stub_templates[PAGE_KINDS][STUB_TEMPLATE_SIZE];

/* An entry of a ReadyToRun image's sorted table: a method's main body, or one of its handlers. */
struct image_function {
    uint32_t begin, size, unwind_info;
};

uint32_t coreclr_count_functions(const struct image *image);
int coreclr_read_function(const struct image *image, struct image_source *source, uint32_t index,
                          struct image_function *ret);

/* A method's GC information begins with the size of all its code, which nothing else records. */
int coreclr_read_gc_info(const struct image *image, struct image_source *source,
                         const struct image_function *function, uint64_t *ret_first_word);
/* Decodes that size, for precompiled code or the JIT's. 0 if it is damaged. */
uint32_t coreclr_code_size(uint64_t first_word, unsigned version);
