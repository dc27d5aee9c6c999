#include "sampler/task_notes.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "formats/perf_maker.h"
#include "target/cgroup.h"
#include "target/proc_stat.h"

#define KINDS 2
#define LISTING_REST 20 /* times what it took, so that many new threads cost little */

void task_notes_free(struct task_notes *notes)
{
    free(TAKE(notes->asked));
}

/* Returns whether it was marked before. */
static bool mark(struct task_notes *notes, enum note_kind kind, uint32_t tid, bool asked)
{
    if (!tid || tid >= PID_LIMIT || kind >= KINDS)
        return true;
    notes->asked = notes->asked ?: must_have(calloc(KINDS, PID_LIMIT / NBBY));

    bool before = isset(notes->asked, tid * KINDS + kind);

    if (asked)
        setbit(notes->asked, tid * KINDS + kind);
    else
        clrbit(notes->asked, tid * KINDS + kind);
    return before;
}

void task_notes_follow(struct task_notes *notes, const struct perf_event_header *record)
{
    const struct perf_note *note = perf_parse_note(record);
    const struct perf_comm_record *comm = (const void *)record;
    const struct perf_task_record *task = (const void *)record;
    uint32_t changed = record->size < sizeof(*task)       ? 0
                       : record->type == PERF_RECORD_COMM ? comm->tid
                       : record->type == PERF_RECORD_FORK ? task->tid
                                                          : 0;

    for (enum note_kind kind = 0; kind < KINDS; kind++)
        mark(notes, kind, changed, false);
    if (note)
        mark(notes, note->kind, note->tid, true);
}

void task_notes_add_container(struct task_notes *notes, const struct perf_event_attr *attr,
                              uint32_t pid, uint64_t time, struct buffer *out)
{
    AUTO_FREE char *id =
        mark(notes, NOTE_CONTAINER, pid, true) ? NULL : cgroup_container_of((pid_t)pid);

    if (id)
        perf_make_note(attr, (struct perf_origin){pid, pid, time}, NOTE_CONTAINER, id, out);
}

static const char *read_task_file(struct perf_origin task, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = xprintf("/proc/%u/task/%u/%s", task.pid, task.tid, name);

    return read_file_at(AT_FDCWD, path, text, MIB) < 0 ? "" : text->data;
}

/* The kernel's name for a thread. NULL if it has gone, or began after the sample. */
static char *read_kernel_name(struct perf_origin sample)
{
    AUTO_BUFFER struct buffer text = {};
    const char *line = read_task_file(sample, "stat", &text);
    const char *first = strchr(line, '('), *last = strrchr(line, ')');
    uint64_t began;

    if (!first || !proc_stat_start_time(line, &began))
        return NULL;
    began -= clock_namespace_offset(CLOCK_BOOTTIME);

    /* That clock goes on during a suspend, and the sample's may not. */
    uint64_t suspended = clock_read(CLOCK_BOOTTIME);

    suspended -= MIN(suspended, clock_now());
    return began > sample.time + suspended + SECOND
               ? NULL
               : must_have(strndup(first + 1, last - first - 1));
}

/* The last of the ids that it has in its pid namespaces. */
static pid_t read_inner_tid(struct perf_origin task)
{
    AUTO_BUFFER struct buffer text = {};
    const char *line = strstr(read_task_file(task, "status", &text), "\nNSpid:");
    const char *last = line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;

    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

static void list_threads(struct found_process *process, const struct instance *instance)
{
    uint64_t before = clock_now();

    process->threads.count = 0;
    instance->build->runtime->heap_reader->list_threads(instance, &process->threads);
    process->next_listing = clock_now() + LISTING_REST * (clock_now() - before);
}

static bool find_listed(const struct found_process *process, const struct instance *instance,
                        pid_t tid, const char *cut, struct buffer *name)
{
    name->size = 0;
    VECTOR_FOREACH (thread, &process->threads)
        if (thread->tid == tid)
            instance->build->runtime->heap_reader->name_thread(instance, thread->object, name);
    BUFFER_ADD(name, "");
    return text_after(name->data, cut) != NULL;
}

/* False if it is worth another try, since the thread may be newer than the list. */
static bool add_thread_name(struct task_notes *notes, const struct perf_event_attr *attr,
                            struct perf_origin sample, const char *cut, struct buffer *out)
{
    struct found_process *process = found_runtimes_of(notes->runtimes, sample.pid);
    const struct instance *instance = NULL;
    AUTO_BUFFER struct buffer name = {};

    for (size_t i = 0; i < HEAP_RUNTIMES; i++)
        if (process->instances[i].build &&
            process->instances[i].build->runtime->heap_reader->list_threads)
            instance = &process->instances[i];
    if (!instance)
        return true;

    pid_t tid = read_inner_tid(sample);
    bool may_list = clock_now() >= process->next_listing;
    bool found = find_listed(process, instance, tid, cut, &name);

    if (!found && may_list) {
        list_threads(process, instance);
        found = find_listed(process, instance, tid, cut, &name);
    }
    if (found)
        perf_make_note(attr, sample, NOTE_THREAD_NAME, name.data, out);
    return found || may_list;
}

void task_notes_add(struct task_notes *notes, const struct perf_event_attr *attr,
                    struct perf_origin sample, const char *recorded, struct buffer *out)
{
    if (mark(notes, NOTE_THREAD_NAME, sample.tid, true))
        return;

    AUTO_FREE char *name = read_kernel_name(sample);
    char clean[4 * COMM_SIZE];

    if (name)
        text_clean(clean, sizeof(clean), name, strlen(name));
    if (!name || (recorded && !text_equal(clean, recorded)))
        return;
    task_notes_add_container(notes, attr, sample.pid, sample.time, out);
    if (notes->runtimes && sample.tid != sample.pid && strlen(name) == COMM_SIZE - 1 &&
        !add_thread_name(notes, attr, sample, name, out))
        mark(notes, NOTE_THREAD_NAME, sample.tid, false);
}
