#include "sampler/found_runtimes.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "binary/debug_symbols.h"

#define FILES_KEPT 4096

/* A file that some process has mapped. */
struct found_file {
    build_list builds; /* of the runtimes in it that have a heap_reader */
    UT_hash_handle hh;
    char key[];
};

static void release_instances(struct found_process *process)
{
    for (size_t i = 0; i < HEAP_RUNTIMES; i++) {
        struct instance *instance = &process->instances[i];

        if (instance->state)
            instance->build->runtime->release(instance);
        *instance = (struct instance){};
    }
}

static void forget_process(struct found_runtimes *set, struct found_process *process)
{
    HASH_DEL(set->processes, process);
    release_instances(process);
    target_close(&process->target);
    free(process->threads.items);
    free(process);
}

void found_runtimes_free(struct found_runtimes *set)
{
    while (set->processes)
        forget_process(set, set->processes);
    HASH_FREE(set->files, file, {
        VECTOR_FOREACH (build, &file->builds)
            build_free(*build);
        free(file->builds.items);
    });
}

void found_runtimes_trim(struct found_runtimes *set)
{
    if (HASH_COUNT(set->files) > FILES_KEPT)
        found_runtimes_free(set);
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
static const struct found_file *get_file(struct found_runtimes *set, struct target *target,
                                         const struct mapping *mapping)
{
    AUTO_FREE char *key = xprintf("%lx %lx %s", mapping->device, mapping->inode, mapping->path);
    AUTO(elf_file_free) struct elf_file *elf = NULL;
    struct found_file *file;
    struct reason reason;

    HASH_FIND_STR(set->files, key, file);

    AUTO_CLOSE int fd = file ? -1 : target_open_mapped(target, mapping->start, mapping->end);

    if (fd < 0)
        return file;
    file = must_have(calloc(1, sizeof(*file) + strlen(key) + 1));
    memcpy(file->key, key, strlen(key));
    HASH_ADD_STR(set->files, key, file);
    if (elf_file_open(fd, &elf, &reason) < 0)
        return file;

    AUTO_CLOSE int root = target_open_path(target, "/", O_PATH);

    debug_symbols_add(elf, root);
    inspect_file(elf, &file->builds);
    return file;
}

static void add_instance(struct found_process *process, const struct build *build,
                         const struct mapping *mapping)
{
    struct instance *instance = &process->instances[build->runtime->heap_reader->id];

    VECTOR_FOREACH (segment, &build->segments)
        if (!instance->build && segment->p_flags & PF_X &&
            mapping->offset < segment->p_offset + segment->p_filesz &&
            mapping->offset + (mapping->end - mapping->start) > segment->p_offset)
            *instance =
                (struct instance){build, elf_segment_bias(segment, mapping->start, mapping->offset),
                                  &process->target};
}

static struct found_process *find_process(const struct found_runtimes *set, uint32_t pid)
{
    struct found_process *process;

    HASH_FIND(hh, set->processes, &pid, sizeof(pid), process);
    return process;
}

struct found_process *found_runtimes_of(struct found_runtimes *set, uint32_t pid)
{
    struct found_process *process = find_process(set, pid);
    CLEANUP(mapping_list_free) mapping_list mappings = {};
    struct heap_guide guide = {};
    bool has_any = false;

    if (!process) {
        process = NEW(struct found_process);
        *process = (struct found_process){pid, clock_now()};
        HASH_ADD(hh, set->processes, pid, sizeof(pid), process);
    }
    if (process->inspected)
        return process;
    process->inspected = true;
    target_close(&process->target);
    process->target = (struct target){.id.pid = pid, .deadline = NEVER};
    target_mappings(&process->target, &mappings);
    VECTOR_FOREACH (mapping, &mappings) {
        const struct found_file *file =
            mapping->executable && mapping->inode ? get_file(set, &process->target, mapping) : NULL;

        for (size_t i = 0; file && i < file->builds.count; i++)
            add_instance(process, file->builds.items[i], mapping);
    }
    for (size_t i = 0; i < HEAP_RUNTIMES; i++) {
        const struct instance *instance = &process->instances[i];

        has_any |= instance->build != NULL;
        if (instance->build && instance->build->runtime->heap_reader->guide)
            instance->build->runtime->heap_reader->guide(instance, &guide);
    }
    if (!has_any)
        target_close(&process->target);
    else if (set->events)
        sampling_events_guide(set->events, pid, &guide);
    return process;
}

void found_runtimes_follow(struct found_runtimes *set, const struct perf_event_header *record)
{
    const struct perf_task_record *task = (const void *)record;
    struct found_process *process = find_process(set, task->pid);
    bool is_exec = record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC;
    struct perf_mapping mapping;

    if (process && (is_exec || (record->type == PERF_RECORD_EXIT && task->pid == task->tid))) {
        if (set->events)
            sampling_events_guide(set->events, task->pid, NULL);
        forget_process(set, process);
    } else if (process && perf_parse_mapping(record, &mapping) && mapping.path[0] == '/' &&
               mapping.inode && !text_after(mapping.path, "/memfd:")) {
        process->inspected = false;
    }
}
