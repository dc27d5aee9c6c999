#include "sampler/sampler.h"

#include <uthash.h>

#include "base/clock.h"
#include "formats/perf_maker.h"
#include "sampler/heap_functions.h"
#include "sampler/process_records.h"
#include "sampler/task_notes.h"

/* How the samples of both events begin. */
struct sample_head {
    struct perf_event_header header;
    uint64_t ip;
    uint32_t pid, tid;
    uint64_t time, cpu;
    uint64_t period; /* 0 in what the BPF program writes, which tells the two apart */
};

/* What has been copied for a sample. */
struct copies {
    uint32_t tid;
    uint64_t stack_start;
    struct buffer stack, frames, frozen;
    interpreted_frame_list interpreted; /* what the frames come to */
};

/* A thread that has stopped running. Its sample is written once it runs again. */
struct wait {
    uint32_t tid;
    struct buffer sample;
    struct copies copies;
    UT_hash_handle hh;
};

struct ring_reading {
    struct perf_event_mmap_page *ring;
    uint64_t at, head;
    uint64_t time; /* of the record at hand; NEVER if there is none */
    struct copies copies;
};

struct sampler {
    struct sampling_events events;
    struct perf_data format; /* describes the records, for those who parse them */
    struct process_records processes;
    struct found_runtimes runtimes;
    struct heap_functions functions;
    struct task_notes notes;
    VECTOR(struct ring_reading) readings;
    struct wait *waits;
    struct buffer first; /* the records of what was there before */
    uint64_t lost;       /* as far as the records have told */
    bool has_new_loss;
};

int sampler_open(const struct sampler_options *options, struct sampler **ret, struct reason *reason)
{
    AUTO(sampler_free) struct sampler *sampler = NEW(struct sampler);
    AUTO_VECTOR pid_list pids = process_scope_list(&options->scope);
    int r = sampling_events_open(&sampler->events, options, &pids, reason);

    if (r < 0)
        return r;
    VECTOR_PUSH(&sampler->format.events, (struct perf_event){sampler->events.attr});
    VECTOR_FOREACH (cpu, &sampler->events.cpus)
        VECTOR_PUSH(&sampler->readings, (struct ring_reading){cpu->ring});
    sampler->processes.attr = &sampler->events.attr;
    sampler->runtimes.events = &sampler->events;
    sampler->functions = (struct heap_functions){&sampler->events.attr, &sampler->runtimes};
    sampler->notes = (struct task_notes){options->names_threads ? &sampler->runtimes : NULL};
    process_records_add_kernel(&sampler->processes, &sampler->first);
    /* So that their first samples have heap frames too. */
    VECTOR_FOREACH (pid, &pids)
        found_runtimes_of(&sampler->runtimes, *pid);
    sampling_events_switch(&sampler->events, true);
    VECTOR_FOREACH (pid, &pids)
        process_records_add(&sampler->processes, *pid, 0, &sampler->first);
    *ret = TAKE(sampler);
    return 0;
}

static void copies_free(struct copies *copies)
{
    buffer_free(&copies->stack);
    buffer_free(&copies->frames);
    buffer_free(&copies->frozen);
    free(copies->interpreted.items);
}

static void copies_begin(struct copies *copies, uint32_t tid)
{
    copies->tid = tid;
    copies->stack.size = copies->frames.size = copies->frozen.size = copies->interpreted.count = 0;
}

static void forget_wait(struct sampler *sampler, struct wait *wait)
{
    if (!wait)
        return;
    HASH_DEL(sampler->waits, wait);
    buffer_free(&wait->sample);
    copies_free(&wait->copies);
    free(wait);
}

void sampler_free(struct sampler *sampler)
{
    while (sampler->waits)
        forget_wait(sampler, sampler->waits);
    VECTOR_FOREACH (reading, &sampler->readings)
        copies_free(&reading->copies);
    task_notes_free(&sampler->notes);
    heap_functions_free(&sampler->functions);
    found_runtimes_free(&sampler->runtimes);
    process_records_free(&sampler->processes);
    sampling_events_free(&sampler->events);
    free(sampler->readings.items);
    free(sampler->format.events.items);
    buffer_free(&sampler->first);
    free(sampler);
}

struct sampling_events *sampler_events(struct sampler *sampler)
{
    return &sampler->events;
}

static struct perf_origin origin_of(const struct sample_head *sample)
{
    return (struct perf_origin){sample->pid, sample->tid, sample->time};
}

static void write_sample(const struct sampler *sampler, const struct sample_head *sample,
                         const struct copies *copies, struct buffer *out)
{
    const interpreted_frame_list *frames = &copies->interpreted;
    const struct cursor attached[ATTACHMENT_KINDS] = {
        [ATTACHMENT_STACK] = buffer_cursor(&copies->stack),
        [ATTACHMENT_FRAMES] = {(void *)frames->items, frames->count * sizeof(*frames->items)},
        [ATTACHMENT_FROZEN] = buffer_cursor(&copies->frozen),
    };

    for (enum attachment_kind kind = 0; kind < ATTACHMENT_KINDS; kind++)
        perf_make_attachments(&sampler->events.attr, origin_of(sample), kind, attached[kind], out);
    buffer_add(out, sample, sample->header.size);
}

static struct wait *find_wait(const struct sampler *sampler, uint32_t tid)
{
    struct wait *wait;

    HASH_FIND(hh, sampler->waits, &tid, sizeof(tid), wait);
    return wait;
}

static void begin_wait(struct sampler *sampler, const struct sample_head *sample,
                       struct copies *copies)
{
    struct wait *wait = NEW(struct wait);

    forget_wait(sampler, find_wait(sampler, sample->tid));
    wait->tid = sample->tid;
    buffer_add(&wait->sample, sample, sample->header.size);
    SWAP(wait->copies, *copies);
    HASH_ADD(hh, sampler->waits, tid, sizeof(wait->tid), wait);
}

/* The code on a stack stays while its thread waits, so the sample may have the later time. */
static void end_wait(struct sampler *sampler, struct wait *wait, uint64_t time, struct buffer *out)
{
    struct sample_head *sample = (void *)wait->sample.data;

    sample->period = MAX(time, sample->time + 1) - sample->time;
    sample->time = time;
    write_sample(sampler, sample, &wait->copies, out);
    forget_wait(sampler, wait);
}

static void take_switch(struct sampler *sampler, const struct perf_event_header *record,
                        struct buffer *out)
{
    struct perf_origin origin = perf_record_origin(&sampler->events.attr, record);
    struct wait *wait = find_wait(sampler, origin.tid);

    if (wait && !(record->misc & PERF_RECORD_MISC_SWITCH_OUT))
        end_wait(sampler, wait, origin.time, out);
    else if (record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) /* It could have gone on. */
        forget_wait(sampler, wait);
}

static void take_copy(struct copies *copies, const struct sample_head *head)
{
    /* It follows a size of 32 bits, and so is not aligned. */
    const char *copy = (const char *)(head + 1) + sizeof(uint32_t);
    struct {
        uint32_t kind, size;
        uint64_t address;
    } part;

    memcpy(&part, copy, sizeof(part));
    if (part.kind == COPY_FIRST) {
        copies_begin(copies, head->tid);
        copies->stack_start = part.address;
    }

    /* What could not be read is filled with bytes that make no address. */
    size_t hole = part.address - copies->stack_start - copies->stack.size;

    if (part.kind == COPY_STACK && part.size && hole && hole < COPIED_STACK_MAX) {
        memset(buffer_reserve(&copies->stack, hole), UINT8_MAX, hole);
        copies->stack.size += hole;
    }
    buffer_add(part.kind == COPY_FRAMES   ? &copies->frames
               : part.kind == COPY_FROZEN ? &copies->frozen
                                          : &copies->stack,
               copy + offsetof(struct sample_copy, words), part.size);
}

static void take_sample(struct sampler *sampler, struct copies *copies,
                        const struct sample_head *sample, struct buffer *out)
{
    bool has_copies = copies->tid && copies->tid == sample->tid;

    if (!has_copies)
        copies_begin(copies, 0);
    process_records_add(&sampler->processes, sample->pid, sample->time, out);
    task_notes_add(&sampler->notes, &sampler->events.attr, origin_of(sample), NULL, out);
    if (has_copies)
        heap_functions_resolve(&sampler->functions, origin_of(sample), (void *)copies->frames.data,
                               copies->frames.size / sizeof(struct heap_frame),
                               &copies->interpreted, out);
    if (!sampler->events.attr.context_switch)
        write_sample(sampler, sample, copies, out);
    else if (has_copies && sample->pid != (uint32_t)getpid())
        begin_wait(sampler, sample, copies);
    copies->tid = 0;
}

static void take_record(struct sampler *sampler, struct ring_reading *reading,
                        const struct perf_event_header *record, struct buffer *out)
{
    const struct sample_head *sample = (const void *)record;

    switch (record->type) {
    case PERF_RECORD_SAMPLE:
        if (sample->period)
            take_sample(sampler, &reading->copies, sample, out);
        else
            take_copy(&reading->copies, sample);
        return;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        take_switch(sampler, record, out);
        return;
    case PERF_RECORD_LOST: /* Its count includes copies, so we write one of our own. */
        sampler->has_new_loss = true;
        /* The end of any wait may have been among them. */
        while (sampler->waits)
            forget_wait(sampler, sampler->waits);
        process_records_follow(&sampler->processes, record, reading->time, out);
        return;
    default:
        process_records_follow(&sampler->processes, record, reading->time, out);
        found_runtimes_follow(&sampler->runtimes, record);
        /* A brief child has gone before it can be asked, so it takes after its parent. */
        if (record->type == PERF_RECORD_FORK)
            task_notes_add_container(&sampler->notes, &sampler->events.attr,
                                     ((const struct perf_task_record *)record)->parent_pid,
                                     reading->time, out);
        task_notes_follow(&sampler->notes, record);
        buffer_add(out, record, record->size);
    }
}

static const struct perf_event_header *read_record(struct sampler *sampler,
                                                   const struct ring_reading *reading, size_t most)
{
    struct perf_event_header *record = (void *)sampler->format.record;

    perf_ring_copy(reading->ring, reading->at, record, sizeof(*record));
    perf_ring_copy(reading->ring, reading->at, record,
                   record->type == PERF_RECORD_SAMPLE ? MIN(record->size, most) : record->size);
    return record;
}

static void find_time(struct sampler *sampler, struct ring_reading *reading)
{
    reading->time = NEVER;
    if (reading->at < reading->head)
        reading->time = perf_record_time(&sampler->format,
                                         read_record(sampler, reading, sizeof(struct sample_head)));
}

static void add_loss(struct sampler *sampler, uint64_t time, struct buffer *out)
{
    uint64_t lost = sampling_events_lost(&sampler->events);

    if (lost > sampler->lost)
        perf_make_loss(&sampler->events.attr, time, lost - sampler->lost, out);
    sampler->lost = lost;
    sampler->has_new_loss = false;
}

/* A record that follows from another CPU's is later than `until`, or else that one is here too. */
void sampler_drain(struct sampler *sampler, struct buffer *out)
{
    uint64_t until = clock_now();

    buffer_add(out, sampler->first.data, sampler->first.size);
    buffer_free(&sampler->first);
    VECTOR_FOREACH (reading, &sampler->readings) {
        reading->head = perf_ring_head(reading->ring);
        find_time(sampler, reading);
    }
    for (;;) {
        struct ring_reading *oldest = NULL;

        VECTOR_FOREACH (reading, &sampler->readings)
            if (reading->time <= (oldest ? oldest->time : until))
                oldest = reading;
        if (!oldest)
            break;

        const struct perf_event_header *record = read_record(sampler, oldest, SIZE_MAX);

        oldest->at += record->size;
        perf_ring_release(oldest->ring, oldest->at);
        take_record(sampler, oldest, record, out);
        find_time(sampler, oldest);
    }
    if (sampler->has_new_loss)
        add_loss(sampler, until, out);
    found_runtimes_trim(&sampler->runtimes);
    if (!sampler->waits)
        heap_functions_trim(&sampler->functions);
}

void sampler_finish(struct sampler *sampler, struct buffer *out)
{
    sampling_events_switch(&sampler->events, false);
    sampler_drain(sampler, out);

    uint64_t now = clock_now(), lost = sampler->lost;

    add_loss(sampler, now, out);
    while (sampler->waits && sampler->lost == lost)
        end_wait(sampler, sampler->waits, now, out);
}
