#include "sampler/process_records.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "formats/perf_maker.h"
#include "target/target.h"

void process_records_free(struct process_records *records)
{
    free(TAKE(records->described));
}

void process_records_add_kernel(const struct process_records *records, struct buffer *out)
{
    CLEANUP(kernel_symbols_free) struct kernel_symbols kernel = {};

    kernel_symbols_read(&kernel);
    VECTOR_FOREACH (region, &kernel.regions)
        perf_make_kernel_mapping(records->attr, region, out);
}

/* Returns whether it was marked before. */
static bool mark(struct process_records *records, uint32_t pid, bool described)
{
    records->described = records->described ?: must_have(calloc(1, PID_LIMIT / NBBY));
    if (!pid || pid >= PID_LIMIT)
        return true;

    bool before = isset(records->described, pid);

    if (described)
        setbit(records->described, pid);
    else
        clrbit(records->described, pid);
    return before;
}

static void add_threads(const struct process_records *records, struct perf_origin origin,
                        struct buffer *out)
{
    AUTO_VECTOR pid_list threads = {};

    pid_list_threads((pid_t)origin.pid, &threads);
    VECTOR_FOREACH (thread, &threads) {
        AUTO_FREE char *path = xprintf("/proc/%u/task/%d/comm", origin.pid, *thread);
        AUTO_BUFFER struct buffer name = {};

        if (read_file_at(AT_FDCWD, path, &name, KIB) < 0 || !name.size)
            continue;
        name.data[name.size - 1] = '\0'; /* in place of its newline */
        origin.tid = *thread;
        perf_make_command(records->attr, origin, name.data, out);
    }
}

void process_records_add(struct process_records *records, uint32_t pid, uint64_t time,
                         struct buffer *out)
{
    if (mark(records, pid, true))
        return;

    CLEANUP(target_close) struct target target = {.id.pid = pid, .deadline = NEVER};
    CLEANUP(mapping_list_free) mapping_list mappings = {};

    add_threads(records, (struct perf_origin){pid, pid, time}, out);
    target_mappings(&target, &mappings);
    VECTOR_FOREACH (mapping, &mappings)
        if (mapping->executable)
            perf_make_mapping(
                records->attr,
                &(struct perf_mapping){pid, pid, mapping->start, mapping->end - mapping->start,
                                       mapping->path[0] ? mapping->offset : mapping->start,
                                       mapping->inode,
                                       .path = mapping->path[0] ? mapping->path : "//anon"},
                time, out);
}

void process_records_follow(struct process_records *records, const struct perf_event_header *record,
                            uint64_t time, struct buffer *out)
{
    const struct perf_task_record *task = (const void *)record;

    switch (record->type) {
    case PERF_RECORD_FORK:
        process_records_add(records, task->parent_pid, time, out);
        mark(records, task->pid, true);
        break;
    case PERF_RECORD_COMM:
        if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
            mark(records, task->pid, true);
        break;
    case PERF_RECORD_EXIT:
        if (task->pid == task->tid)
            mark(records, task->pid, false);
        break;
    case PERF_RECORD_LOST: /* and those may have been mappings */
        process_records_free(records);
        break;
    default:
        break;
    }
}
