/*
 * What a runtime's folder provides, at three levels: a file, a process and a frame. In the daemon
 * its functions run on workers, and never two at once for one process, so they may block and need
 * no locks. All that they read is untrusted.
 */
#pragma once

#include "binary/elf_file.h"
#include "bpf/sample_copy.h"
#include "runtimes/expansion.h"
#include "runtimes/sink.h"
#include "runtimes/unwinding.h"
#include "symbols/source_table.h"
#include "target/target.h"

#define SITES_MAX 64
#define UNKNOWN_FUNCTION "[unknown function]"

/* An instruction to probe. Its events carry `tag`, which is below 128, as their site. */
struct site {
    uint64_t address, offset; /* at link time, and in the file */
    uint8_t tag;
    uint8_t code[ARCH_BREAKPOINT_SIZE]; /* what a breakpoint there replaces */
};

/* Only a runtime that has rundown_detail() may have such probes. */
static inline bool site_is_detail(const struct site *site)
{
    return site->tag & SITE_DETAIL;
}

/* One runtime as found in one file. It does not change once inspected. */
struct build {
    const struct runtime *runtime;
    struct reason version;  /* "" if the file does not say */
    struct reason refusal;  /* why it is unsupported, or "" */
    struct reason unhooked; /* why it has no probes, and is served by rundowns alone; or "" */
    struct reason advice;   /* what its users should know, or "" */
    VECTOR(struct site) sites;
    VECTOR(Elf64_Phdr) segments;              /* the file's loaded ones */
    _Alignas(8) char layout[LAYOUT_SIZE_MAX]; /* the runtime's own struct, which BPF sees too */
    void *data;                               /* one allocation, for what BPF does not need */
};

/* Memory that several processes map, as /proc/PID/maps shows it. Zero for none. */
struct shared_mapping {
    uint64_t start, end, device, inode;
};

static inline bool shared_mapping_equal(const struct shared_mapping *a,
                                        const struct shared_mapping *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* One build as loaded in one process. */
struct instance {
    const struct build *build;
    uint64_t bias; /* run-time less link-time address */
    struct target *target;
    void *state;                  /* the runtime's own; NULL at first, also in a forked child */
    struct reason note;           /* what `status` should say of this process, or "" */
    struct shared_mapping shared; /* where its code is, if its runtime `shares_code` */
};

struct runtime_thread {
    pid_t tid;       /* as its process sees it */
    uint64_t object; /* the runtime's struct for it */
};

typedef VECTOR(struct runtime_thread) runtime_thread_list;

/*
 * What jitsym reads from a runtime's heap while it samples: the names of threads, and frames that
 * are on the heap or point to functions there. The sampler's BPF program finds those frames.
 */
struct heap_reader {
    enum heap_runtime id;
    /* As runtime.inspect(), but nothing is to be probed. */
    int (*inspect)(struct elf_file *file, struct build *build);
    /* Optional: fills in its part of the process's guide. */
    void (*guide)(const struct instance *instance, struct heap_guide *guide);

    /* These are for one that has heap_frames. */

    /*
     * The function of a frame that was sampled a moment ago; NULL if it has gone or moved since.
     * `ret_size` gets one more than its last position, or 0 if such frames are not to be shown.
     */
    struct symbol *(*describe)(struct instance *instance, const struct heap_frame *frame,
                               uint32_t *ret_size);
    const struct code_class *class; /* of those symbols */
    /* Optional: where frames are found by their looks, whether this native function has one. */
    bool (*is_interpreter)(const char *function);
    /* Whether this native function runs one bytecode, and so counts as the interpreted function. */
    bool (*is_handler)(const char *function);

    /* These are optional, and append. A name is believed only if it begins with the kernel's. */
    void (*list_threads)(const struct instance *instance, runtime_thread_list *threads);
    void (*name_thread)(const struct instance *instance, uint64_t object, struct buffer *name);
};

/* What a runtime spends time on besides the program's compiled code. */
enum chore {
    CHORE_INTERPRETER,
    CHORE_COMPILER,
    CHORE_COLLECTOR,
    CHORES,
};

/* Patterns for fnmatch(), with | between them. Either may be NULL. */
struct chore_patterns {
    /* Native functions. All that they call counts too, except for an interpreter's. */
    const char *functions;
    const char *threads; /* by the kernel's names */
};

struct runtime {
    const char *name;
    const char *aliases; /* optional: what else people call it, with spaces between */
    const struct heap_reader *heap_reader; /* optional */

    /* About a file. */

    /* It is left out of a file that also holds a runtime with a rundown, whose names are better. */
    bool yields;
    const void *(*bpf_object)(size_t *ret_size); /* NULL if it refuses every file */
    /*
     * Fills in the build. Returns -ENOENT, quickly, if the file is not this runtime, and any other
     * error, with build->refusal set, if it is but cannot be served.
     */
    int (*inspect)(struct elf_file *file, struct build *build);

    /* About a process. */

    /* A process that is under way may still have no JIT code, as when it has compiled nothing. */
    bool starts_without_code;
    /* It may copy its own text until has_code(), so nothing else shows that it is under way. */
    bool moves_itself;
    /* Optional: whether it has any JIT code yet, where a rundown would be slow to tell. */
    bool (*has_code)(struct instance *instance);
    /* Turns an event into records. The target has run on since, and may be gone. */
    void (*decode)(struct instance *instance, const struct event *event, struct sink *sink);
    /* Optional: reads from the running target's memory which code it has now (a rundown). */
    int (*rundown)(struct instance *instance, struct sink *sink);
    /*
     * Its addresses soon pass from one function to the next. So what a rundown finds is not taken
     * to have been there before the probes were.
     */
    bool reuses_addresses;
    /*
     * Its code is in memory that forked processes share. It never moves, and is freed only all at
     * once. Its rundown sets instance->shared, and from then on each one's records count for all.
     */
    bool shares_code;
    /*
     * Optional: lists what is captured only while someone profiles, such as interpreted methods.
     */
    int (*rundown_detail)(struct instance *instance, struct sink *sink);
    /* That is machine code which is never freed. Maps have it too, so each `sync` lists it. */
    bool detail_is_code;
    /* Its rundown adds debug data while the sink takes that, so one is run as profiling begins. */
    bool lists_debug_data;
    /* Frees instance->state, if that was set. It runs on the main thread, and must not block. */
    void (*release)(struct instance *instance);

    /* About a frame. All are optional, and run in jitsym. */

    /* Steps from a frame in `range` to its caller, where unwinding_step_plainly() will not do. */
    bool (*unwind)(struct unwinding *unwinding, const struct range *range);
    /*
     * Whether the frame is known to have set up the frame pointer, whatever its instructions.
     * `range` is NULL for code that has no name. Only with this function are perf's own chains
     * repaired.
     */
    bool (*keeps_frame_pointer)(struct unwinding *unwinding, const struct range *range);
    /* Whether `code` has taken over the frame of `caller` by on-stack replacement. */
    bool (*replaces)(const struct symbol *code, const struct symbol *caller);
    /*
     * Whether a call of this stub is rewritten at its first run, so that a copy says nothing of it.
     */
    bool (*is_placeholder)(const struct symbol *stub);
    /*
     * For an interpreter that is native code: is shown each frame in the build's file, with its
     * link-time address, after the step to its caller. False cuts the stack there.
     */
    bool (*read_native_frame)(struct unwinding *unwinding, const struct build *build,
                              uint64_t address, const struct machine_frame *frame);
    /* Expands one physical frame into the interpreted functions that it holds. */
    void (*symbolize)(struct expansion *expansion);
    /* Decodes a symbol's DETAIL_DEBUG_DATA. If that is damaged, the cursor or the table fails. */
    void (*decode_debug_data)(const struct symbol *symbol, struct cursor *data,
                              struct source_table *table);
    /* The tiers that cannot be bettered, with spaces between; NULL if it has no ladder of tiers. */
    const char *top_tiers;
    struct chore_patterns chores[CHORES];
    /* Where a symbol's name includes its tier: appends the name that all its versions share. */
    void (*spell_method)(const struct symbol *symbol, struct buffer *name);
    /* Appends that name as the language's users write it; or nothing, if it cannot be improved. */
    void (*spell_title)(const char *function, struct buffer *title);
};

/* Ends with NULL, which the count leaves out. */
extern const struct runtime *const runtimes[];
extern const size_t runtime_count;

const struct runtime *runtime_find(const char *name);

typedef VECTOR(const struct runtime *) runtime_list;

/* Adds those that are not yet there, from names or aliases in any case, with commas or spaces. */
int runtimes_parse(const char *text, runtime_list *list, struct reason *expected);
/* Of all, with commas between. The caller frees it. */
char *runtimes_names(void);

typedef VECTOR(struct build *) build_list;

/* Appends those of the given runtimes that the file holds. */
void builds_inspect(const struct runtime *const *candidates, size_t count, struct elf_file *file,
                    build_list *builds);
/*
 * The same for an empty list. A stripped runtime gets the symbols that can be found under `root`.
 */
void builds_inspect_in(int root, const struct runtime *const *candidates, size_t count,
                       struct elf_file *file, build_list *builds);
void build_free(struct build *build);
DEFINE_CLEANUP(struct build *, build_free)

static inline bool build_is_supported(const struct build *build)
{
    return !build->refusal.text[0];
}

/* For inspect(). They set build->refusal on failure. `address` must begin an instruction. */
int build_probe(struct build *build, struct elf_file *file, uint64_t address, uint8_t tag);
int build_probe_entry(struct build *build, struct elf_file *file, const struct elf_symbol *function,
                      uint8_t tag);
/* The same, for a probe that reads only the first argument. That leaves more cheap places. */
int build_probe_first_argument(struct build *build, struct elf_file *file,
                               const struct elf_symbol *function, uint8_t tag);
/* Plain probes on the return instructions. Unlike a uretprobe they leave the stack alone. */
int build_probe_returns(struct build *build, struct elf_file *file,
                        const struct elf_symbol *function, uint8_t tag);
/* Both, for probes that pair a call's two ends by the stack pointer. */
int build_probe_entry_and_returns(struct build *build, struct elf_file *file,
                                  const struct elf_symbol *function, uint8_t entered,
                                  uint8_t returned);
