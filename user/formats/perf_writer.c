#include "formats/perf_writer.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/io.h"

#define LEVEL 1
#define WINDOW_LOG 19
#define PACKED_MAX (60 * KIB)
#define TEXT_ALIGNMENT 64

int perf_writer_begin(struct perf_writer *writer, int fd, const struct perf_event_attr *attr,
                      const char *event_name)
{
    const struct perf_section no_ids = {};
    size_t attr_size = attr->size + sizeof(no_ids), start = sizeof(writer->header);

    *writer = (struct perf_writer){
        fd,
        attr,
        event_name,
        {PERF_DATA_MAGIC, start, attr_size, {start, attr_size}, {start + attr_size}},
        {1, CLOCK_MONOTONIC, clock_read(CLOCK_REALTIME), clock_now()},
        zstream_new(LEVEL, WINDOW_LOG),
    };
    return write_all(fd, &writer->header, start)
               ?: write_all(fd, attr, attr->size) ?: write_all(fd, &no_ids, sizeof(no_ids));
}

int perf_writer_add(struct perf_writer *writer, struct buffer *records)
{
    const struct perf_event_header round = {PERF_RECORD_FINISHED_ROUND, .size = sizeof(round)};
    AUTO_BUFFER struct buffer packed = {}, out = {};

    BUFFER_ADD(records, round);
    zstream_pack(writer->stream, records, ZSTD_e_flush, &packed);
    for (size_t done = 0; done < packed.size; done += PACKED_MAX) {
        size_t size = MIN(packed.size - done, PACKED_MAX);
        struct perf_event_header header = {PERF_RECORD_COMPRESSED, .size = sizeof(header) + size};

        BUFFER_ADD(&out, header);
        buffer_add(&out, packed.data + done, size);
    }
    writer->header.data.size += out.size;
    return write_all(writer->fd, out.data, out.size);
}

static void add_number(struct buffer *out, uint32_t number)
{
    BUFFER_ADD(out, number);
}

static void add_text(struct buffer *out, const char *text)
{
    size_t length = strlen(text), padding = TEXT_ALIGNMENT - length % TEXT_ALIGNMENT;

    add_number(out, length + padding);
    buffer_add(out, text, length);
    buffer_add(out, (char[TEXT_ALIGNMENT]){}, padding);
}

/* Appends nothing for one that we do not write. */
static void add_feature(const struct perf_writer *writer, const struct utsname *machine,
                        unsigned feature, struct buffer *out)
{
    switch (feature) {
    case PERF_FEATURE_HOSTNAME:
        add_text(out, machine->nodename);
        break;
    case PERF_FEATURE_OSRELEASE:
        add_text(out, machine->release);
        break;
    case PERF_FEATURE_ARCH:
        add_text(out, machine->machine);
        break;
    case PERF_FEATURE_NRCPUS:
        add_number(out, get_nprocs_conf());
        add_number(out, get_nprocs());
        break;
    case PERF_FEATURE_EVENT_DESC:
        add_number(out, 1);
        add_number(out, writer->attr->size);
        buffer_add(out, writer->attr, writer->attr->size);
        add_number(out, 0); /* of its ids */
        add_text(out, writer->event_name);
        break;
    case PERF_FEATURE_CLOCK_DATA:
        BUFFER_ADD(out, writer->began);
        break;
    default:
        break;
    }
}

int perf_writer_finish(struct perf_writer *writer)
{
    struct perf_file_header *header = &writer->header;
    AUTO_VECTOR VECTOR(struct perf_section) sections = {};
    AUTO_BUFFER struct buffer content = {};
    struct utsname machine;

    uname(&machine);
    for (unsigned feature = 0; feature < PERF_FEATURES; feature++) {
        size_t start = content.size;

        add_feature(writer, &machine, feature, &content);
        if (content.size > start) {
            header->features[feature / 64] |= 1ULL << feature % 64;
            VECTOR_PUSH(&sections, (struct perf_section){start, content.size - start});
        }
    }

    size_t table_size = sections.count * sizeof(struct perf_section);

    VECTOR_FOREACH (section, &sections)
        section->offset += header->data.offset + header->data.size + table_size;
    return write_all(writer->fd, sections.items, table_size)
               ?: write_all(writer->fd, content.data, content.size)
                  ?: write_all_at(writer->fd, header, sizeof(*header), 0);
}

void perf_writer_free(struct perf_writer *writer)
{
    ZSTD_freeCCtx(writer->stream);
}
