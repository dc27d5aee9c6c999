/*
 * What the files of the Mono runtime share. A `struct mono_code` is always the caller's.
 */
#pragma once

#include "bpf/runtimes/mono/code.h"
#include "runtimes/assembly/line_cache.h"
#include "runtimes/runtime.h"

/* What is kept for one process. */
struct mono_state {
    struct piece *pieces;         /* each domain's code, which domains.c owns */
    struct line_cache line_files; /* empty while nobody profiles */
};

static inline struct mono_state *mono_state_of(struct instance *instance)
{
    return instance->state = instance->state ?: NEW(struct mono_state);
}

static inline const struct mono_layout *mono_layout_of(const struct build *build)
{
    return (const void *)build->layout;
}

/* Functions of `struct runtime`: inspect.c, decode.c, rundown.c, and the last two in unwind.c. */
int mono_inspect(struct elf_file *file, struct build *build);
void mono_decode(struct instance *instance, const struct event *event, struct sink *sink);
int mono_rundown(struct instance *instance, struct sink *sink);
int mono_rundown_interpreted(struct instance *instance, struct sink *sink);
bool mono_unwind(struct unwinding *unwinding, const struct range *range);
bool mono_read_native_frame(struct unwinding *unwinding, const struct build *build,
                            uint64_t address, const struct machine_frame *frame);

/* load.c: names code that has been through mono_read_name(), or counts it as skipped. */
void mono_load(struct instance *instance, const struct mono_code *code, struct sink *sink);

/* lines.c: the first adds DETAIL_DEBUG_DATA, if the code has lines. */
void mono_add_debug_data(struct instance *instance, const struct mono_code *code,
                         struct buffer *details);
void mono_decode_debug_data(const struct symbol *symbol, struct cursor *data,
                            struct source_table *table);

/* name.c: appends the name as `mono --jitmap` spells it. False if it is unread or damaged. */
bool mono_spell(const struct mono_code *code, struct buffer *name);

/* domains.c */
void mono_domains_add(struct instance *instance, const struct mono_code *code);
void mono_domains_remove(struct instance *instance, const struct mono_code *code);
/* Unloads and forgets all the code that was added under the domain. */
void mono_domains_unload(struct instance *instance, uint64_t domain, struct sink *sink);
void mono_domains_release(struct instance *instance);
