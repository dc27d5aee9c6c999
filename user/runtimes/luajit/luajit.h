/*
 * LuaJIT 2.1, and OpenResty's fork of it. It writes traces from the top of an area downwards. The
 * stubs through which they exit are at the area's bottom, or else after each trace.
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
void luajit_load_trace(const struct luajit_trace *trace, struct sink *sink);
/* `lowest_trace` is the start of the area's. */
void luajit_load_stubs(uint64_t area, uint64_t lowest_trace, struct sink *sink);
void luajit_spell_method(const struct symbol *symbol, struct buffer *name);

/* rundown.c */
int luajit_rundown(struct instance *instance, struct sink *sink);

/* The architecture's. */
extern const struct luajit_stub_sizes {
    uint32_t in_area_max;               /* with the area's header and its call frame information */
    uint32_t after_trace, per_snapshot; /* at least */
} luajit_stub_sizes;

/* From the interpreter's instructions. False unless they are the known ones. */
bool luajit_read_layout(struct elf_file *file, struct luajit_layout *ret);
/* Appends instructions, one of which each call through the pointer passes with its arguments. */
int luajit_find_calls_through(struct elf_file *file, uint64_t pointer, address_list *sites);
/* Whether the interpreter's frame may be the one that its call frame information describes. */
bool luajit_has_plain_frame(const struct machine_frame *frame);
bool luajit_unwind(struct unwinding *unwinding, const struct range *range);
