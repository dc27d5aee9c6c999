/* The parts of the CPython runtime. */
#pragma once

#include "bpf/runtimes/cpython/executor.h"
#include "runtimes/runtime.h"

#define UOP_NAME_SIZE 64

_Static_assert(sizeof(struct cpython_layout) <= LAYOUT_SIZE_MAX, "the layout must fit its map");
_Static_assert(sizeof(struct cpython_copy) <= EVENT_PAYLOAD_MAX, "a copy must fit an event");

/* build->data, by opcode; NULL in a stripped build. */
struct stencils {
    size_t count;
    struct stencil {
        char name[UOP_NAME_SIZE];
        uint32_t size;
    } items[];
};

/* An executor's DETAIL_FRAME: the code at its start that saves registers and calls its body. */
struct shim {
    uint16_t size; /* 0 where the shim is native code, and the body keeps a frame pointer */
    uint8_t saved_words;
    uint8_t saves_fp;
};

static inline const struct cpython_uop *cpython_uops(const struct cpython_copy *copy)
{
    return (const void *)copy->data;
}

static inline const struct cpython_exit *cpython_exits(const struct cpython_copy *copy)
{
    return (const void *)(cpython_uops(copy) + copy->header.uops);
}

/* layout.c */
int cpython_inspect(struct elf_file *file, struct build *build);

/* source.c: the line of an instruction, or 0; and a str as UTF-8, which the caller frees. */
uint32_t cpython_line(struct cursor table, int32_t first_line, uint32_t index);
char *cpython_utf8(struct cursor text, unsigned width);

/*
 * trace.c: loads a copy, and the stubs that its exits run. `ret_exit_codes`, if given, gets the
 * code object in which each exit leaves, or 0.
 */
void cpython_load(struct instance *instance, const struct cpython_copy *copy, struct sink *sink,
                  uint64_t *ret_exit_codes);
void cpython_forget_stubs(struct instance *instance);

/* rundown.c */
int cpython_rundown(struct instance *instance, struct sink *sink);

/* unwind.c */
bool cpython_unwind(struct unwinding *unwinding, const struct range *range);
