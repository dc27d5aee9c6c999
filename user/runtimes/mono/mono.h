/* What the files of the Mono runtime share. */
#pragma once

#include "bpf/runtimes/mono/code.h"
#include "runtimes/runtime.h"

static inline const struct mono_layout *mono_layout_of(const struct build *build)
{
    return (const void *)build->layout;
}

int mono_inspect(struct elf_file *file, struct build *build);
/* Finds the interpreter's function and register, or else leaves advice. */
void mono_inspect_loop(struct elf_file *file, struct build *build);
/* By its symbol, or else as the one function that uses `text`. */
int mono_find_function(struct elf_file *file, const char *name, const char *text,
                       struct elf_symbol *ret);

/* Takes code that mono_read_name() has seen. */
void mono_load(struct instance *instance, const struct mono_code *code, struct sink *sink);
int mono_rundown(struct instance *instance, struct sink *sink);

bool mono_unwind(struct unwinding *unwinding, const struct range *range);
bool mono_read_native_frame(struct unwinding *unwinding, const struct build *build,
                            uint64_t address, const struct machine_frame *frame);
