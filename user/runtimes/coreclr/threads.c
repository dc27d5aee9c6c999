/* Reads the names of .NET's threads, which the kernel cuts short. */
#include "runtimes/coreclr/coreclr.h"

#define THREADS_MAX 65536
#define NAME_UNITS_MAX 256
/* The contract lacks ThreadBaseObject::m_Name, which follows the method table and two contexts. */
#define THREAD_OBJECT_NAME 24

static void list_threads(const struct instance *instance, runtime_thread_list *threads)
{
    const struct coreclr_thread_layout *layout = (const void *)instance->build->layout;
    struct target *target = instance->target;
    uint64_t variable = layout->s_pThreadStore
                            ? instance->bias + layout->s_pThreadStore
                            : coreclr_follow(target, instance->bias + layout->dac_entry);
    uint64_t store, link;
    pid_t tid;

    if (PEEK(target, variable, store))
        return;
    /* A link points to the next thread's link. */
    link = store + layout->ThreadStore.FirstThreadLink;
    for (size_t i = 0; i < THREADS_MAX && !PEEK(target, link, link) && link; i++)
        if (!PEEK(target, link - layout->Thread.LinkNext + layout->Thread.OSId, tid))
            VECTOR_PUSH(threads, (struct runtime_thread){tid, link - layout->Thread.LinkNext});
}

static void name_thread(const struct instance *instance, uint64_t thread, struct buffer *name)
{
    const struct coreclr_thread_layout *layout = (const void *)instance->build->layout;
    struct target *target = instance->target;
    uint16_t units[NAME_UNITS_MAX];
    uint64_t handle, object, string;
    uint32_t length;

    if (PEEK(target, thread + layout->Thread.GCHandle, handle) || PEEK(target, handle, object) ||
        PEEK(target, object + THREAD_OBJECT_NAME, string) ||
        PEEK(target, string + layout->String.m_StringLength, length))
        return;
    length = MIN(length, NAME_UNITS_MAX);
    if (target_read(target, string + layout->String.m_FirstChar, units, length * sizeof(*units)) ==
        0)
        buffer_add_utf16(name, units, length);
}

const struct heap_reader coreclr_heap_reader = {
    HEAP_CORECLR,
    coreclr_read_thread_layout,
    .list_threads = list_threads,
    .name_thread = name_thread,
};
