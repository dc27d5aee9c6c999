#include "daemon/outputs/map_job.h"

#include "daemon/outputs/map_index.h"

static void write_in_container(struct map_job *writing, const struct buffer *lines)
{
    CLEANUP(target_close)
    struct target target = kernel_target(writing->services->kernel, &writing->id);

    if (!writing->container.sought)
        container_map_seek(&writing->container, &target, writing->claim.uid, writing->directory);
    container_map_write(&writing->container, lines, &writing->table, &writing->claim);
}

void map_job_run(struct job *job)
{
    struct map_job *writing = CONTAINER_OF(job, struct map_job, job);
    const struct map_changes *changes = &writing->changes;
    struct map_file *file = &writing->file;
    const struct buffer *lines = changes->rewrite ? NULL : &changes->lines;
    uint64_t cpu_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    bool noted = file->written;

    if (changes->remove || writing->last) {
        container_map_remove(&writing->container);
        writing->container.sought = false;
    }
    if (changes->remove)
        map_file_remove(file);
    if (changes->write && (file->written || writing->table.count)) {
        if (!file->written || writing->last)
            map_index_add(writing->index, &writing->id);
        noted = true;
        writing->result = map_file_update(file, lines, &writing->table, &writing->claim);
        if (writing->services->options->container_maps && !writing->last)
            write_in_container(writing, lines);
    }
    if (noted && !file->written)
        map_index_remove(writing->index, file->pid);
    writing->cpu_time = clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
}
