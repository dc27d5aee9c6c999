/*
 * LuaJIT 2.1, and OpenResty's fork of it. It writes traces from the top of an area downwards, and
 * the stubs through which they exit from its bottom upwards.
 */
#pragma once

#include "bpf/runtimes/luajit/trace.h"
#include "runtimes/runtime.h"

struct luajit_state {
    uint64_t area;        /* of the latest event */
    address_list threads; /* the main ones that the latest rundown found */
};

static inline const struct luajit_layout *luajit_layout_of(const struct build *build)
{
    return (const void *)build->layout;
}

static inline struct luajit_state *luajit_state_of(struct instance *instance)
{
    return instance->state = instance->state ?: NEW(struct luajit_state);
}

/* load.c */
/* An area's header, its call frame information and all the exit stubs that it can have. */
#define LUAJIT_STUBS_SIZE_MAX 2560

void luajit_load_trace(const struct luajit_trace *trace, struct sink *sink);
/* `lowest_trace` is the start of the area's. */
void luajit_load_stubs(uint64_t area, uint64_t lowest_trace, struct sink *sink);
void luajit_spell_method(const struct symbol *symbol, struct buffer *name);

/* rundown.c */
int luajit_rundown(struct instance *instance, struct sink *sink);

/* The architecture's. */
/* From the interpreter's instructions. False unless they are the known ones. */
bool luajit_read_layout(struct elf_file *file, struct luajit_layout *ret);
/* Appends the instructions that call or jump through a pointer. -EILSEQ if others use it too. */
int luajit_find_calls_through(const struct machine_code *function, uint64_t pointer,
                              address_list *sites);
bool luajit_unwind(struct unwinding *unwinding, const struct range *range);
