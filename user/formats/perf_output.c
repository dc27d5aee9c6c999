#include "formats/perf_output.h"

#include "base/io.h"
#include "formats/perf_layout.h"

#define WRITE_SIZE (256 * KIB)
#define PATH_ALIGNMENT 64
#define MISC_BUILD_ID_SIZE (1 << 15)

static uint64_t position(const struct perf_output *output)
{
    return output->written + output->pending.size;
}

static void flush(struct perf_output *output, size_t least)
{
    if (output->pending.size < least)
        return;
    output->error =
        output->error ?: write_all(output->fd, output->pending.data, output->pending.size);
    output->written += output->pending.size;
    output->pending.size = 0;
}

static void copy(struct perf_output *output, struct perf_section section)
{
    for (size_t step; !output->error && (step = MIN(section.size, WRITE_SIZE));) {
        output->error = read_all_at(output->input->fd, buffer_reserve(&output->pending, step), step,
                                    section.offset);
        output->pending.size += step;
        section = (struct perf_section){section.offset + step, section.size - step};
        flush(output, WRITE_SIZE);
    }
}

void perf_output_begin(struct perf_output *output, const struct perf_data *input, int fd)
{
    struct perf_file_header *header = &output->header;

    *output = (struct perf_output){input, fd, input->header};
    buffer_add(&output->pending, header, input->is_pipe ? header->size : sizeof(*header));
    if (input->is_pipe)
        return;

    struct perf_section ids = {position(output)};

    VECTOR_FOREACH (event, &input->events)
        copy(output, event->ids);
    header->size = sizeof(*header);
    header->event_types = (struct perf_section){};
    header->attrs =
        (struct perf_section){position(output), input->events.count * header->attr_size};
    VECTOR_FOREACH (event, &input->events) {
        ids = (struct perf_section){ids.offset + ids.size, event->ids.size};
        copy(output, event->stored_attr);
        BUFFER_ADD(&output->pending, ids);
    }
    header->data.offset = position(output);
    /* Records come out unpacked. The index of hardware traces holds offsets, and is optional. */
    header->features[0] &= ~(1ULL << PERF_FEATURE_COMPRESSED | 1ULL << PERF_FEATURE_AUXTRACE);
}

int perf_output_add(struct perf_output *output, const struct perf_event_header *record)
{
    if (record)
        buffer_add(&output->pending, record, record->size);
    if ((const void *)record == output->input->record)
        copy(output, output->input->payload);
    flush(output, WRITE_SIZE);
    return output->error;
}

void perf_output_add_build_id(struct perf_output *output, const char *path,
                              const struct elf_build_id *id, size_t size)
{
    const char *name = path ?: "[kernel.kallsyms]";
    uint16_t side = path ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL;
    size_t length = strnlen(name, PATH_MAX), padding = PATH_ALIGNMENT - length % PATH_ALIGNMENT;

    if (!size || perf_has_feature(&output->input->header, PERF_FEATURE_BUILD_ID))
        return;

    const struct build_id_entry entry = {
        {0, side | MISC_BUILD_ID_SIZE, sizeof(entry) + length + padding}, -1, *id, size};

    BUFFER_ADD(&output->build_ids, entry);
    buffer_add(&output->build_ids, name, length);
    buffer_add(&output->build_ids, (char[PATH_ALIGNMENT]){}, padding);
}

static void add_features(struct perf_output *output)
{
    AUTO_VECTOR VECTOR(struct perf_section) sections = {};
    const struct buffer *ids = &output->build_ids;

    /* No copied section has an offset of 0, so that marks the one that is ours. */
    output->header.features[0] |= ids->size ? 1ULL << PERF_FEATURE_BUILD_ID : 0;
    for (unsigned feature = 0; feature < PERF_FEATURES; feature++)
        if (feature == PERF_FEATURE_BUILD_ID && ids->size)
            VECTOR_PUSH(&sections, (struct perf_section){0, ids->size});
        else if (perf_has_feature(&output->header, feature))
            VECTOR_PUSH(&sections, output->input->features[feature]);

    struct perf_section moved = {position(output) + sections.count * sizeof(moved)};

    VECTOR_FOREACH (section, &sections) {
        moved = (struct perf_section){moved.offset + moved.size, section->size};
        BUFFER_ADD(&output->pending, moved);
    }
    VECTOR_FOREACH (section, &sections)
        if (!section->offset && ids->size)
            buffer_add(&output->pending, ids->data, ids->size);
        else
            copy(output, *section);
}

int perf_output_finish(struct perf_output *output)
{
    struct perf_file_header *header = &output->header;

    header->data.size = position(output) - header->data.offset;
    if (!output->input->is_pipe)
        add_features(output);
    flush(output, 0);
    buffer_free(&output->pending);
    buffer_free(&output->build_ids);
    if (output->error || output->input->is_pipe)
        return output->error;
    return write_all_at(output->fd, header, sizeof(*header), 0);
}
