/* Reads the names of Java's threads: from the JVM's list, to each Thread object, to its String. */
#include "runtimes/hotspot/hotspot.h"

#define THREADS_MAX 65536
#define NAME_BYTES_MAX 512
#define CODER_LATIN1 0

/* 0 if it cannot be read. */
static uint64_t number_at(const struct instance *instance, uint64_t address, size_t size)
{
    uint64_t value = 0;

    return target_read(instance->target, address, &value, size) < 0 ? 0 : value;
}

/* One of the JVM's variables, by its link-time address, which is 0 if the build lacks it. */
static uint64_t variable(const struct instance *instance, uint64_t address, size_t size)
{
    return address ? number_at(instance, instance->bias + address, size) : 0;
}

static void add_thread(const struct instance *instance, uint64_t thread,
                       runtime_thread_list *threads)
{
    const struct hotspot_heap_layout *layout = (const void *)instance->build->layout;
    uint64_t os_thread = number_at(instance, thread + layout->threads._osthread, sizeof(os_thread));
    pid_t tid = (pid_t)number_at(instance, os_thread + layout->threads._thread_id, sizeof(tid));

    VECTOR_PUSH(threads, (struct runtime_thread){tid, thread});
}

void hotspot_list_threads(const struct instance *instance, runtime_thread_list *threads)
{
    const struct hotspot_heap_layout *layout = (const void *)instance->build->layout;
    const struct hotspot_thread_layout *offsets = &layout->threads;
    uint64_t thread = variable(instance, offsets->_thread_list, sizeof(thread));

    for (size_t i = 0; thread && i < THREADS_MAX; i++) {
        add_thread(instance, thread, threads);
        thread = number_at(instance, thread + offsets->_next, sizeof(thread));
    }
    if (!offsets->_threads)
        return;

    uint64_t list = variable(instance, layout->_java_thread_list, sizeof(list));
    uint64_t array = number_at(instance, list + offsets->_threads, sizeof(array));
    uint32_t length = number_at(instance, list + offsets->_length, sizeof(length));

    for (size_t i = 0; i < MIN(length, THREADS_MAX); i++)
        add_thread(instance, number_at(instance, array + i * sizeof(thread), sizeof(thread)),
                   threads);
}

/* `offset` is the variable that holds the field's offset. */
static uint64_t follow_field(const struct instance *instance, uint64_t object, uint64_t offset)
{
    const struct hotspot_guide *guide = (const void *)instance->build->layout;
    uint64_t field = object + variable(instance, offset, sizeof(uint32_t));

    if (!variable(instance, guide->UseCompressedOops, 1))
        return number_at(instance, field, sizeof(uint64_t));
    return variable(instance, guide->oops_base, sizeof(uint64_t)) +
           (number_at(instance, field, sizeof(uint32_t))
            << variable(instance, guide->oops_shift, sizeof(uint32_t)) % 64);
}

/* The place of the bytes is known only if the header has a compressed class, as by default. */
static void read_bytes(const struct instance *instance, uint64_t array, struct buffer *bytes)
{
    const struct hotspot_heap_layout *layout = (const void *)instance->build->layout;
    bool is_compact = variable(instance, layout->UseCompactObjectHeaders, 1);

    if (!is_compact && !variable(instance, layout->UseCompressedClassPointers, 1))
        return;

    uint64_t length_at = array + sizeof(uint64_t) + (is_compact ? 0 : sizeof(uint32_t));
    size_t length = MIN(number_at(instance, length_at, sizeof(uint32_t)), NAME_BYTES_MAX);

    if (target_read(instance->target, length_at + sizeof(uint32_t), buffer_reserve(bytes, length),
                    length) == 0)
        bytes->size = length;
}

void hotspot_name_thread(const struct instance *instance, uint64_t thread, struct buffer *name)
{
    const struct hotspot_heap_layout *layout = (const void *)instance->build->layout;
    uint64_t object = number_at(instance, thread + layout->threads._threadObj, sizeof(object));
    AUTO_BUFFER struct buffer bytes = {};

    if (layout->threads.has_handle)
        object = number_at(instance, object, sizeof(object));

    uint64_t string = follow_field(instance, object, layout->Thread_name_offset);
    uint64_t coder = string + variable(instance, layout->String_coder_offset, sizeof(uint32_t));

    read_bytes(instance, follow_field(instance, string, layout->String_value_offset), &bytes);
    if (number_at(instance, coder, 1) == CODER_LATIN1)
        for (size_t i = 0; i < bytes.size; i++)
            buffer_add_utf8(name, (uint8_t)bytes.data[i]);
    else
        buffer_add_utf16(name, (const void *)bytes.data, bytes.size / sizeof(uint16_t));
}
