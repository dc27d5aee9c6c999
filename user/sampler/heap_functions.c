#include "sampler/heap_functions.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "formats/perf_maker.h"
#include "journal/batch.h"
#include "runtimes/runtime.h"

#define FUNCTIONS_KEPT 32768
#define FILES_KEPT 4096
#define POSITIONS_MAX (16 * MIB)

/* A file that some process has mapped. */
struct heap_file {
    build_list builds; /* of the interpreters in it */
    UT_hash_handle hh;
    char key[];
};

struct heap_process {
    uint32_t pid;
    uint64_t since; /* tells it from the pid's earlier programs */
    bool inspected;
    struct target target;
    struct instance instances[HEAP_RUNTIMES]; /* without a build where it has none */
    UT_hash_handle hh;
};

struct heap_function {
    struct function_key {
        uint64_t process, address, identity;
    } key;
    uint64_t start, size; /* a size of 0 hides its frames */
    UT_hash_handle hh;
};

static void release_instances(struct heap_process *process)
{
    for (size_t i = 0; i < HEAP_RUNTIMES; i++) {
        struct instance *instance = &process->instances[i];

        if (instance->state)
            instance->build->runtime->release(instance);
        *instance = (struct instance){};
    }
}

static void forget_process(struct heap_functions *set, struct heap_process *process)
{
    HASH_DEL(set->processes, process);
    release_instances(process);
    target_close(&process->target);
    free(process);
}

static void forget_functions(struct heap_functions *set)
{
    HASH_FREE(set->functions, function);
    memset(set->unknown, 0, sizeof(set->unknown));
    set->used = 0;
}

static void forget_files(struct heap_functions *set)
{
    while (set->processes)
        forget_process(set, set->processes);
    HASH_FREE(set->files, file, {
        VECTOR_FOREACH (build, &file->builds)
            build_free(*build);
        free(file->builds.items);
    });
}

void heap_functions_free(struct heap_functions *set)
{
    forget_functions(set);
    forget_files(set);
}

void heap_functions_trim(struct heap_functions *set)
{
    if (HASH_COUNT(set->functions) > FUNCTIONS_KEPT)
        forget_functions(set);
    if (HASH_COUNT(set->files) > FILES_KEPT)
        forget_files(set);
}

static void inspect_file(struct elf_file *file, build_list *builds)
{
    size_t count;
    const Elf64_Phdr *segments = elf_file_segments(file, &count);

    for (const struct runtime *const *runtime = runtimes; *runtime; runtime++) {
        AUTO(build_free) struct build *build = (*runtime)->heap_reader ? NEW(struct build) : NULL;

        if (!build || (*runtime)->heap_reader->inspect(file, build) < 0)
            continue;
        build->runtime = *runtime;
        for (size_t i = 0; i < count; i++)
            VECTOR_PUSH(&build->segments, segments[i]);
        VECTOR_PUSH(builds, TAKE(build));
    }
}

/* NULL if it cannot be opened through this process. */
static const struct heap_file *get_file(struct heap_functions *set, struct target *target,
                                        const struct mapping *mapping)
{
    AUTO_FREE char *key = xprintf("%lx %lx %s", mapping->device, mapping->inode, mapping->path);
    AUTO(elf_file_free) struct elf_file *elf = NULL;
    struct heap_file *file;
    struct reason reason;

    HASH_FIND_STR(set->files, key, file);

    AUTO_CLOSE int fd = file ? -1 : target_open_mapped(target, mapping->start, mapping->end);

    if (fd < 0)
        return file;
    file = must_have(calloc(1, sizeof(*file) + strlen(key) + 1));
    memcpy(file->key, key, strlen(key));
    HASH_ADD_STR(set->files, key, file);
    if (elf_file_open(fd, &elf, &reason) == 0)
        inspect_file(elf, &file->builds);
    return file;
}

static void add_instance(struct heap_process *process, const struct build *build,
                         const struct mapping *mapping)
{
    struct instance *instance = &process->instances[build->runtime->heap_reader->id];

    VECTOR_FOREACH (segment, &build->segments)
        if (!instance->build && segment->p_flags & PF_X &&
            mapping->offset < segment->p_offset + segment->p_filesz &&
            mapping->offset + (mapping->end - mapping->start) > segment->p_offset)
            *instance = (struct instance){
                build, mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr,
                &process->target};
}

static struct heap_process *find_process(const struct heap_functions *set, uint32_t pid)
{
    struct heap_process *process;

    HASH_FIND(hh, set->processes, &pid, sizeof(pid), process);
    return process;
}

static struct heap_process *get_inspected(struct heap_functions *set, uint32_t pid)
{
    struct heap_process *process = find_process(set, pid);
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    struct heap_guide guide = {};
    bool has_any = false;

    if (!process) {
        process = NEW(struct heap_process);
        *process = (struct heap_process){pid, clock_now()};
        HASH_ADD(hh, set->processes, pid, sizeof(pid), process);
    }
    if (process->inspected)
        return process;
    process->inspected = true;
    target_close(&process->target);
    process->target = (struct target){.id.pid = pid, .deadline = NEVER};
    target_mappings(&process->target, &mappings);
    VECTOR_FOREACH (mapping, &mappings) {
        const struct heap_file *file =
            mapping->executable && mapping->inode ? get_file(set, &process->target, mapping) : NULL;

        for (size_t i = 0; file && i < file->builds.count; i++)
            add_instance(process, file->builds.items[i], mapping);
    }
    for (size_t i = 0; i < HEAP_RUNTIMES; i++) {
        const struct instance *instance = &process->instances[i];

        has_any |= instance->build != NULL;
        if (instance->build)
            instance->build->runtime->heap_reader->guide(instance, &guide);
    }
    if (has_any)
        sampling_events_guide(set->events, pid, &guide);
    else
        target_close(&process->target);
    return process;
}

void heap_functions_inspect(struct heap_functions *set, uint32_t pid)
{
    get_inspected(set, pid);
}

void heap_functions_follow(struct heap_functions *set, const struct perf_event_header *record)
{
    const struct perf_task_record *task = (const void *)record;
    struct heap_process *process = find_process(set, task->pid);
    bool is_exec = record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
    struct perf_mapping mapping;

    if (process && (is_exec || (record->type == PERF_RECORD_EXIT && task->pid == task->tid))) {
        sampling_events_guide(set->events, task->pid, NULL);
        forget_process(set, process);
    } else if (process && perf_parse_mapping(record, &mapping) && mapping.path[0] == '/' &&
               mapping.inode && !text_after(mapping.path, "/memfd:")) {
        process->inspected = false;
    }
}

/* Takes the symbol. Returns its start. */
static uint64_t add_function(struct heap_functions *set, struct perf_origin sample,
                             struct symbol *symbol, uint32_t size, struct buffer *out)
{
    struct record load = {0, HEAP_FUNCTION_BIT + set->used, size, .symbol = symbol};
    AUTO_BUFFER struct buffer batch = {};

    batch_encode(&load, 1, &batch);
    perf_make_attachments(&set->events->attr, sample, ATTACHMENT_FUNCTION, buffer_cursor(&batch),
                          out);
    symbol_unref(symbol);
    set->used += size;
    return load.start;
}

static uint64_t place_unknown(struct heap_functions *set, const struct heap_reader *reader,
                              struct perf_origin sample, struct buffer *out)
{
    const struct symbol_parts parts = {reader->class, UNKNOWN_FUNCTION,
                                       .name_length = strlen(UNKNOWN_FUNCTION)};
    uint64_t *start = &set->unknown[reader->id];

    return *start = *start ?: add_function(set, sample, symbol_new(&parts), 1, out);
}

static struct heap_function *find_function(const struct heap_functions *set,
                                           struct function_key key)
{
    struct heap_function *function;

    HASH_FIND(hh, set->functions, &key, sizeof(key), function);
    return function;
}

/* Returns the address that stands for the frame's function and position, or 0 to hide it. */
static uint64_t place(struct heap_functions *set, struct heap_process *process,
                      const struct heap_frame *frame, struct perf_origin sample, struct buffer *out)
{
    struct instance *instance = &process->instances[frame->runtime];
    const struct heap_reader *reader = instance->build->runtime->heap_reader;
    struct function_key key = {process->since, frame->function, frame->identity};
    struct heap_function *function = find_function(set, key);
    uint32_t size;

    if (!function) {
        struct symbol *symbol = frame->identity ? reader->describe(instance, frame, &size) : NULL;

        if (!symbol)
            return place_unknown(set, reader, sample, out);
        function = NEW(struct heap_function);
        *function = (struct heap_function){key, .size = MIN(size, POSITIONS_MAX)};
        function->start = add_function(set, sample, symbol, MAX(function->size, 1), out);
        HASH_ADD(hh, set->functions, key, sizeof(key), function);
    }
    if (!function->size)
        return 0;
    return function->start + (frame->position < function->size ? frame->position : 0);
}

static int compare_slots(const void *a, const void *b)
{
    return COMPARE(((const struct interpreted_frame *)a)->slot,
                   ((const struct interpreted_frame *)b)->slot);
}

void heap_functions_resolve(struct heap_functions *set, struct perf_origin sample,
                            const struct heap_frame *frames, size_t count,
                            interpreted_frame_list *ret, struct buffer *out)
{
    struct heap_process *process = get_inspected(set, sample.pid);
    size_t placed = ret->count = 0;

    for (const struct heap_frame *frame = frames; frame < frames + count; frame++) {
        if (frame->runtime >= HEAP_RUNTIMES || !process->instances[frame->runtime].build)
            continue;

        uint64_t address = frame->function ? place(set, process, frame, sample, out) : 0;

        if (address)
            VECTOR_PUSH(ret, (struct interpreted_frame){.address = address});
        for (; frame->slot && placed < ret->count; placed++)
            ret->items[placed].slot = frame->slot;
    }
    ret->count = placed;
    /* Interpreters may call each other. Those of one slot have to keep their order. */
    for (size_t i = 1; i < placed; i++)
        for (struct interpreted_frame *at = &ret->items[i];
             at > ret->items && compare_slots(at - 1, at) > 0; at--)
            SWAP(at[-1], at[0]);
}
