/*
 * What the files of the V8 runtime share; nothing outside this folder needs it but the tests. A
 * build owns its layout and its list of builtins, and an instance owns its struct v8_state.
 */
#pragma once

#include "bpf/runtimes/v8/names.h"
#include "runtimes/runtime.h"

_Static_assert(sizeof(struct v8_layout) <= LAYOUT_SIZE_MAX, "the layout must fit its map");
_Static_assert(sizeof(struct v8_names) <= EVENT_PAYLOAD_MAX, "names must fit an event");
_Static_assert(sizeof(struct v8_sweep) <= EVENT_PAYLOAD_MAX, "a swept page must fit an event");

/* A regexp that a thread has assembled, and whose code it has yet to build. */
struct v8_pending_regexp {
    uint32_t tid;
    struct buffer name;
};

/* Caches of one process. Events keep them true, so all are emptied when an event is lost. */
struct v8_state {
    uint32_t dropped; /* the count of lost events, as of the last event */
    bool has_run_down;
    struct v8_lines *lines;     /* where the lines of scripts begin */
    struct v8_modules *modules; /* the function names of WebAssembly modules */
    VECTOR(struct v8_pending_regexp) regexps;
};

/* All that is needed to decode one event or to do one rundown. It owns nothing. */
struct v8 {
    struct target *target;
    const struct build *build;
    const struct v8_layout *layout;
    struct v8_state *state;
    struct sink *sink;
    uint64_t bias;
};

/* A function of V8 to probe. */
struct v8_hook {
    /*
     * For the message that refuses a build without it; NULL if it is optional. One that tells of
     * new or moved code is needed, or a range would keep the name of its last owner.
     */
    const char *name;
    uint16_t since, until; /* major versions; 0 if it has no end */
    enum v8_site site;
    const char *symbols[2]; /* its mangled names in different releases */
};

/* SplitMix64's last step: each bit of the result depends on each bit of the value. */
static inline uint64_t v8_mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

/* The next mark or character of the texts in a v8_names; 0 past their end. */
static inline uint16_t v8_take_unit(struct cursor *texts, bool wide)
{
    const void *bytes = cursor_take(texts, 1U << wide);
    uint16_t unit = 0;

    if (bytes)
        memcpy(&unit, bytes, 1U << wide);
    return unit;
}

/* The ops of struct runtime, from inspect.c, decode.c, rundown.c and state.c. */
int v8_inspect(struct elf_file *file, struct build *build);
void v8_decode(struct instance *instance, const struct event *event, struct sink *sink);
int v8_rundown(struct instance *instance, struct sink *sink);
bool v8_has_code(struct instance *instance);
void v8_release_state(struct instance *instance);

/* state.c: the first view of an instance makes its state. */
struct v8 v8_view(struct instance *instance, struct sink *sink);
void v8_forget_all(struct v8_state *state);

/* The mangled parameters of a regexp assembler's GetCode(), in earlier and later releases. */
#define V8_GET_CODE_EARLIER "ENS0_6HandleINS0_6StringEEE"
#define V8_GET_CODE_LATER "ENS0_12DirectHandleINS0_6StringEEENS_4base5FlagsINS0_10RegExpFlagEiiEE"

/* From the architecture's file, such as x86_64.c. V8 has a regexp assembler for each. */
extern const struct v8_architecture {
    struct v8_hook regexp_hook;
    uint32_t code_alignment;
    unsigned address_bits; /* of user space */
} v8_architecture;

/* layout.c: -ENOENT if the file holds no V8. Sets the build's layout and version. */
int v8_read_layout(struct elf_file *file, struct build *build);

/* name.c: these load symbols into the sink, or append to `name`, as --perf-basic-prof spells. */
extern const struct code_class v8_stub_class;

struct v8_spelling {
    size_t file, file_length; /* within the name */
    uint64_t method_id;
    int32_t line, column;
};

/* The name without its tier. */
struct v8_spelling v8_spell_function(const struct v8 *v8, const struct v8_names *names,
                                     struct buffer *name);
void v8_spell_regexp(const struct v8_layout *layout, const struct v8_names *names,
                     struct buffer *name);
void v8_load_regexp(const struct v8 *v8, const struct v8_code *code, const struct buffer *name);
void v8_load_stub(const struct v8 *v8, const struct v8_code *code);
void v8_spell_without_tier(const struct symbol *symbol, struct buffer *name);

/* lines.c: the function's line and column, from 1. False if its source cannot be read. */
bool v8_locate(const struct v8 *v8, const struct v8_names *names, struct cursor prefix,
               int32_t *ret_line, int32_t *ret_column);
/* Appends the function's lines, as positions.h describes them. */
bool v8_add_lines(const struct v8 *v8, const struct v8_names *names, struct buffer *data);
void v8_lines_forget(struct v8_lines *lines, uint64_t isolate);
void v8_lines_free(struct v8_lines *lines);

/* function.c */
void v8_load_function(const struct v8 *v8, const struct v8_names *names);

/* interpreted.c */
extern const struct heap_reader v8_heap_reader;

/*
 * debug_data.c: appends a detail, or nothing if the tables cannot be read. If the names have no
 * code, it is that of the function's bytecode.
 */
void v8_copy_debug_data(const struct v8 *v8, const struct v8_names *names, struct buffer *details);

/* code.c: the code whose InstructionStream begins at this address, if each points to the other. */
bool v8_find_code(const struct v8 *v8, uint64_t address, struct v8_code *ret);
/* Its SharedFunctionInfo; 0 if it has been deoptimized. */
uint64_t v8_function_of_optimized(const struct v8 *v8, const struct v8_code *code);
/* The BytecodeArray of a SharedFunctionInfo; 0 if it has none now. */
uint64_t v8_bytecode_of(const struct v8 *v8, uint64_t shared);

/* builtins.c: one allocation, for build->data; NULL if the file does not name its builtins. */
struct v8_builtins *v8_list_builtins(struct elf_file *file);
/* Whether a copy of the builtins begins with these bytes, which are a whole page. */
bool v8_begins_builtins(const struct v8 *v8, const void *page);
void v8_load_builtins(const struct v8 *v8, uint64_t start);

/* wasm.c: `module` is the address of a NativeModule. */
void v8_load_wasm(const struct v8 *v8, const struct v8_wasm_code *code);
void v8_modules_forget(struct v8_modules *modules, uint64_t module);
void v8_modules_free(struct v8_modules *modules);
void v8_run_down_wasm(const struct v8 *v8, uint64_t global_state);

/* wasm_names.c */
struct wasm_name {
    uint32_t index, offset, length; /* the offset is into the module's bytes */
};

typedef VECTOR(struct wasm_name) wasm_name_list;

/* Appends, by rising index, the function names of the module whose bytes these are. */
void wasm_read_names(struct target *target, struct v8_range bytes, wasm_name_list *names);

/* heap.c: -EAGAIN if a collection moved or freed code meanwhile. */
int v8_run_down_heap(const struct v8 *v8);
bool v8_heap_has_code(const struct v8 *v8);
