/*
 * The JIT of PHP's opcache. Its buffer is the end of the memory that opcache shares between a
 * process and those that it forks. Stubs come first, and then traces or whole functions, one after
 * another. Nothing is freed until opcache restarts, which frees all but the stubs.
 */
#pragma once

#include "bpf/runtimes/php/buffer.h"
#include "runtimes/runtime.h"

#define PHP_CODE_ALIGNMENT 16

/* JIT code runs in the frame of execute_ex(). Each symbol has this as its DETAIL_FRAME. */
struct php_frame {
    uint64_t dispatch; /* the interpreter's jump to its first handler; 0 if unknown */
    uint32_t depth;    /* from the stack pointer there to its return address */
    uint32_t has_frame_pointer;
};

/* The part of opcache's memory that has been filled with scripts, and its buffer. */
struct php_memory {
    uint64_t traces, data_end;
    uint64_t buffer;
    struct php_fill fill;
};

static inline const struct php_layout *php_layout_of(const struct build *build)
{
    return (const void *)build->layout;
}

/* inspect.c */
int php_inspect(struct elf_file *file, struct build *build);

/* load.c. instance->state is the struct php_frame. */
void php_load_stubs(struct instance *instance, uint64_t start, uint64_t end, struct sink *sink);
/* For what lies between traces, which may be nothing but padding. */
void php_load_exits(struct instance *instance, uint64_t start, uint64_t end, struct sink *sink);
void php_load_trace(struct instance *instance, const struct php_trace *trace, struct sink *sink);
void php_load_function(struct instance *instance, uint64_t start, uint64_t end,
                       const struct php_function *function, struct sink *sink);
void php_spell_method(const struct symbol *symbol, struct buffer *name);

/* functions.c */
int php_list_functions(struct instance *instance, const struct php_memory *memory,
                       struct sink *sink);

/* rundown.c */
bool php_is_under_way(struct instance *instance);
/* Sets instance->shared, unless that is set. */
int php_find_shared(struct instance *instance);
int php_rundown(struct instance *instance, struct sink *sink);

/* The architecture's. */
/* The protection that a function gives to its first call of mprotect(), or -ENOENT. */
int php_find_protection(const struct machine_code *function);
/*
 * From the start of execute_ex(). False unless that jumps to its handlers, and does not call them.
 */
bool php_read_frame(const struct machine_code *interpreter, struct php_frame *ret);
bool php_unwind(struct unwinding *unwinding, const struct range *range);
