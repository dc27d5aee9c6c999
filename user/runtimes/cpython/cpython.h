/*
 * What the files of the CPython runtime share. The JIT compiles a trace of micro-ops into an
 * executor, by copying a piece of machine code, a stencil, for each. A build owns its layout and
 * its stencils, and an instance owns the list that stubs.c keeps.
 */
#pragma once

#include "base/text.h"
#include "bpf/runtimes/cpython/executor.h"
#include "runtimes/runtime.h"
#include "symbols/symbol_detail.h"

#define MINOR_FIRST 13
#define FINAL_RELEASE 0xf0
#define OFFSET_MAX (4 * MIB)
#define UOP_NAME_SIZE 64

_Static_assert(sizeof(struct cpython_layout) <= LAYOUT_SIZE_MAX, "the layout must fit its map");
_Static_assert(sizeof(struct cpython_copy) <= EVENT_PAYLOAD_MAX, "a copy must fit an event");

/*
 * The name and code size of each micro-op, by opcode. It is build->data: NULL if that is stripped.
 */
struct stencils {
    size_t count;
    struct stencil {
        char name[UOP_NAME_SIZE];
        uint32_t size;
    } items[];
};

/* The part of _Py_DebugOffsets that is about code objects. */
struct code_offsets {
    uint64_t size, filename, name, qualname, linetable, firstlineno, argcount, localsplusnames,
        localspluskinds, co_code_adaptive;
};

static inline bool cpython_code_offsets_are_sound(const struct code_offsets *code)
{
    return code->qualname == code->name + sizeof(uint64_t) && code->co_code_adaptive < code->size &&
           code->linetable < code->co_code_adaptive;
}

static inline struct cursor cpython_text_of(const struct cpython_copy *copy,
                                            struct cpython_text text)
{
    return (struct cursor){(const char *)copy->data + text.at,
                           text.at + text.size <= copy->used ? text.size : 0};
}

static inline const struct cpython_uop *cpython_uops(const struct cpython_copy *copy)
{
    return (const void *)copy->data;
}

static inline const struct cpython_exit *cpython_exits(const struct cpython_copy *copy)
{
    return (const void *)(cpython_uops(copy) + copy->header.uops);
}

/* Ops of struct runtime, from inspect.c, decode.c and rundown.c. */
int cpython_inspect(struct elf_file *file, struct build *build);
void cpython_decode(struct instance *instance, const struct event *event, struct sink *sink);
int cpython_rundown(struct instance *instance, struct sink *sink);

/* source.c: the line of an instruction, or 0; and a str as UTF-8, which the caller frees. */
uint32_t cpython_line(struct cursor table, int32_t first_line, uint32_t index);
char *cpython_utf8(struct cursor text, unsigned width);
/* As `-X perf` has it. The caller frees it. */
char *cpython_spell_function(const struct cpython_copy *copy, const struct cpython_code *code,
                             const char *file);
/* Appends a code object's DETAIL_LINES, in which its instructions count from 1. */
void cpython_add_lines(struct cursor table, int32_t first_line, struct buffer *details);

/* interpreted.c */
extern const struct heap_reader cpython_heap_reader;

/*
 * trace.c: loads the symbol of a copied executor, and the stubs that its exits run.
 * `ret_exit_codes`, if given, gets the code object in which each exit leaves, or 0.
 */
void cpython_load(struct instance *instance, const struct cpython_copy *copy, struct sink *sink,
                  uint64_t *ret_exit_codes);
void cpython_spell_method(const struct symbol *symbol, struct buffer *name);

/* stubs.c: loads those of the executor's stubs that are new. `shim` is their DETAIL_FRAME. */
void cpython_load_stubs(struct instance *instance, const struct cpython_copy *copy,
                        const struct buffer *shim, struct sink *sink);
void cpython_forget_stubs(struct instance *instance);

/* The architecture's file, such as x86_64.c. The first appends the detail that the second reads. */
void cpython_describe_frame(const struct cpython_layout *layout,
                            const struct cpython_header *header, struct buffer *details);
bool cpython_unwind(struct unwinding *unwinding, const struct range *range);

/* Whether the range is an executor or one of its stubs, with a DETAIL_FRAME of that size. */
static inline bool cpython_read_frame(const struct range *range, void *ret, size_t size)
{
    const struct code_class *class = range->symbol->class;

    return class->kind != KIND_INTERPRETED && text_equal(class->runtime, "cpython") &&
           symbol_detail_read(range->symbol, DETAIL_FRAME, ret, size);
}
