#include "formats/perf_data.h"

#include <sys/stat.h>

#include "base/io.h"

#define WINDOW_SIZE (256 * KIB)
#define UNPACKED_MAX (1024 * MIB)
#define EVENTS_MAX 65536
#define IDS_MAX (4 * MIB)
#define PIPE_HEADER_SIZE offsetof(struct perf_file_header, attr_size)

static int truncated(struct reason *reason)
{
    return refuse(reason, -EBADMSG, "the file is truncated; copy or record it again");
}

static bool fits(const struct perf_data *data, struct perf_section section)
{
    return section.offset <= data->size && section.size <= data->size - section.offset;
}

static int compare_ids(const void *a, const void *b)
{
    return COMPARE(((const struct perf_id *)a)->id, ((const struct perf_id *)b)->id);
}

static int add_event(struct perf_data *data, struct perf_event event, struct cursor attr,
                     struct cursor ids, struct reason *reason)
{
    if (attr.left < PERF_ATTR_SIZE_VER0 || data->events.count == EVENTS_MAX ||
        data->ids.count + ids.left / sizeof(uint64_t) > IDS_MAX)
        return refuse(reason, -EBADMSG, "its list of events is damaged");
    memcpy(&event.attr, attr.data, MIN(attr.left, sizeof(event.attr)));
    for (const void *id; (id = cursor_take(&ids, sizeof(uint64_t)));)
        memcpy(&VECTOR_PUSH(&data->ids, (struct perf_id){.event = data->events.count})->id, id,
               sizeof(uint64_t));
    VECTOR_PUSH(&data->events, event);
    VECTOR_SORT(&data->ids, compare_ids);
    return 0;
}

bool perf_data_read_section(const struct perf_data *data, struct perf_section section,
                            struct buffer *ret)
{
    if (!fits(data, section) || section.size > IDS_MAX * sizeof(uint64_t))
        return false;
    buffer_reserve(ret, section.size);
    ret->size = section.size;
    return read_all_at(data->fd, ret->data, section.size, section.offset) == 0;
}

static int read_event(struct perf_data *data, uint64_t offset, struct reason *reason)
{
    struct perf_event event = {.stored_attr = {offset, data->header.attr_size - sizeof(event.ids)}};
    AUTO_BUFFER struct buffer attr = {}, ids = {};

    if (!perf_data_read_section(data, event.stored_attr, &attr) ||
        read_all_at(data->fd, &event.ids, sizeof(event.ids), offset + attr.size) < 0 ||
        !perf_data_read_section(data, event.ids, &ids))
        return truncated(reason);
    return add_event(data, event, buffer_cursor(&attr), buffer_cursor(&ids), reason);
}

static int read_file_header(struct perf_data *data, struct reason *reason)
{
    struct perf_file_header *header = &data->header;
    int r = 0;

    if (read_all_at(data->fd, header, sizeof(*header), 0) < 0 || !fits(data, header->data) ||
        !fits(data, header->attrs))
        return truncated(reason);
    if (header->size < sizeof(*header) || header->attr_size <= sizeof(struct perf_section))
        return refuse(reason, -EBADMSG, "its header is damaged");
    if (perf_has_feature(header, PERF_FEATURE_DIR_FORMAT))
        return refuse(reason, -ENOTSUP, "it is part of a directory; record without --threads");
    if (header->data.size == 0)
        return refuse(reason, -EBADMSG,
                      "the file is truncated: its perf record has not ended, or "
                      "was killed");
    for (uint64_t i = 0; r == 0 && i < header->attrs.size / header->attr_size; i++)
        r = read_event(data, header->attrs.offset + i * header->attr_size, reason);

    uint64_t table = header->data.offset + header->data.size;

    for (unsigned feature = 0; r == 0 && feature < PERF_FEATURES; feature++) {
        struct perf_section *section = &data->features[feature];

        if (!perf_has_feature(header, feature))
            continue;
        if (read_all_at(data->fd, section, sizeof(*section), table) < 0 || !fits(data, *section))
            return truncated(reason);
        table += sizeof(*section);
    }
    return r;
}

int perf_data_open(int fd, struct perf_data **ret, struct reason *reason)
{
    AUTO(perf_data_free) struct perf_data *data = NEW(struct perf_data);
    struct stat status;

    if (fstat(fd, &status) < 0)
        return refuse(reason, last_error(), "%m");
    if (S_ISDIR(status.st_mode))
        return refuse(reason, -EISDIR, "it is a directory; record without --threads and --kcore");
    data->fd = fd;
    data->size = status.st_size;
    data->modified = status.st_mtim;
    read_all_at(fd, &data->header, PIPE_HEADER_SIZE, 0);
    if (data->header.magic == __builtin_bswap64(PERF_DATA_MAGIC))
        return refuse(reason, -ENOTSUP,
                      "it has the other byte order, so another machine recorded "
                      "it; inject it there");
    if (data->header.magic != PERF_DATA_MAGIC)
        return refuse(reason, -EBADMSG, "it is not a perf.data file");
    data->is_pipe = data->header.size == PIPE_HEADER_SIZE;

    int r = data->is_pipe ? 0 : read_file_header(data, reason);

    if (r < 0)
        return r;
    perf_data_rewind(data);
    *ret = TAKE(data);
    return 0;
}

int perf_data_salvage(int fd)
{
    struct perf_file_header header;
    struct perf_event_header record;
    struct stat status;
    int r = fstat(fd, &status) < 0 ? last_error() : read_all_at(fd, &header, sizeof(header), 0);

    if (r < 0 || header.magic != PERF_DATA_MAGIC || header.size < sizeof(header))
        return r ?: -EBADMSG;

    uint64_t end = header.data.offset;
    uint64_t limit =
        MIN((uint64_t)status.st_size, header.data.size ? end + header.data.size : UINT64_MAX);

    while (read_all_at(fd, &record, sizeof(record), end) == 0 && record.size >= sizeof(record) &&
           end + record.size <= limit)
        end += record.size;
    header.data.size = end - header.data.offset;
    memset(header.features, 0, sizeof(header.features));
    return header.data.size ? write_all_at(fd, &header, sizeof(header), 0) : -ENODATA;
}

void perf_data_free(struct perf_data *data)
{
    free(data->events.items);
    free(data->ids.items);
    buffer_free(&data->window);
    buffer_free(&data->unpacked);
    ZSTD_freeDCtx(data->stream);
    free(data);
}

void perf_data_rewind(struct perf_data *data)
{
    data->position = data->is_pipe ? PIPE_HEADER_SIZE : data->header.data.offset;
    data->end = data->is_pipe ? data->size : data->position + data->header.data.size;
    data->unpacked.size = data->unpacked_done = 0;
    ZSTD_freeDCtx(TAKE(data->stream));
    if (data->is_pipe)
        data->events.count = data->ids.count = 0;
}

/* The file's bytes from its position on: at least a record's worth, unless it ends. */
static struct cursor look_ahead(struct perf_data *data)
{
    struct buffer *window = &data->window;
    uint64_t at = data->position - data->window_offset, left = data->end - data->position;

    if (at > window->size || window->size - at < MIN(left, sizeof(data->record))) {
        window->size = at = 0;
        data->window_offset = data->position;
        if (read_all_at(data->fd, buffer_reserve(window, WINDOW_SIZE), MIN(left, WINDOW_SIZE),
                        data->position) == 0)
            window->size = MIN(left, WINDOW_SIZE);
    }
    return (struct cursor){window->data + at, window->size - at};
}

/* Returns the record's size, or 0 if it is not all there. The copy is aligned. */
static int take_record(struct perf_data *data, struct cursor bytes, struct reason *reason)
{
    struct perf_event_header header;

    if (bytes.left < sizeof(header))
        return 0;
    memcpy(&header, bytes.data, sizeof(header));
    if (header.size < sizeof(header))
        return refuse(reason, -EBADMSG, "a record near byte %lu is damaged", data->position);
    if (header.size > bytes.left)
        return 0;
    memcpy(data->record, bytes.data, header.size);
    return header.size;
}

/* One zstd stream runs through all compressed records, and its records can straddle them. */
static int unpack(struct perf_data *data, struct cursor body, struct reason *reason)
{
    struct buffer *unpacked = &data->unpacked;

    unpacked->size -= data->unpacked_done;
    if (unpacked->size)
        memmove(unpacked->data, unpacked->data + data->unpacked_done, unpacked->size);
    data->unpacked_done = 0;
    data->stream = data->stream ?: must_have(ZSTD_createDCtx());
    if (zstream_unpack(data->stream, body, unpacked, UNPACKED_MAX) < 0)
        return refuse(reason, -EBADMSG, "compressed data near byte %lu is damaged", data->position);
    return 0;
}

/* Deals with a record that came straight from the file. Returns 1 if it is one to pass on. */
static int digest(struct perf_data *data, struct reason *reason)
{
    const struct perf_event_header *record = (const void *)data->record;
    struct cursor body = {(const char *)(record + 1), record->size - sizeof(*record)};
    uint64_t word = body.left >= sizeof(word) ? data->record[1] : 0;
    size_t attr_size = MIN(word >> 32, body.left); /* perf_event_attr.size */

    switch (record->type) {
    case PERF_RECORD_COMPRESSED2:
        cursor_take(&body, sizeof(word));
        body.left = MIN(body.left, word);
        /* fall through */
    case PERF_RECORD_COMPRESSED:
        return unpack(data, body, reason);
    case PERF_RECORD_HEADER_ATTR:
        return !data->is_pipe ? 1
                              : add_event(data, (struct perf_event){},
                                          (struct cursor){body.data, attr_size},
                                          (struct cursor){body.data + attr_size, body.left - attr_size},
                                          reason)
                                    ?: 1;
    case PERF_RECORD_HEADER_FEATURE:
        if (data->is_pipe && word < PERF_FEATURES && cursor_take(&body, sizeof(word)))
            data->features[word] = (struct perf_section){data->position - body.left, body.left};
        break;
    case PERF_RECORD_HEADER_TRACING_DATA:
        data->payload.size = (uint32_t)word;
        break;
    case PERF_RECORD_AUXTRACE:
        data->payload.size = word;
        break;
    default:
        break;
    }
    if (data->payload.size > data->end - data->position)
        return truncated(reason);
    data->payload.offset = data->position;
    data->position += data->payload.size;
    return 1;
}

int perf_data_next(struct perf_data *data, const struct perf_event_header **ret,
                   struct reason *reason)
{
    int r = 0;

    *ret = (const void *)data->record;
    data->payload.size = 0;
    while (r == 0) {
        struct cursor unpacked = buffer_cursor(&data->unpacked);

        cursor_take(&unpacked, data->unpacked_done);
        r = take_record(data, unpacked, reason);
        if (r != 0) {
            data->unpacked_done += MAX(r, 0);
            break;
        }
        if (data->position == data->end)
            return 0;
        r = take_record(data, look_ahead(data), reason) ?: truncated(reason);
        if (r > 0) {
            data->position += r;
            r = digest(data, reason);
        }
    }
    return MIN(r, 1);
}

const struct perf_event *perf_data_event(const struct perf_data *data,
                                         const struct perf_event_header *record)
{
    const struct perf_event *first = data->events.count ? data->events.items : NULL;
    bool is_sample = record->type == PERF_RECORD_SAMPLE;

    if (data->events.count <= 1 || (!is_sample && !first->attr.sample_id_all))
        return first;

    /* perf sees to it that the id has the same place for all events. */
    uint64_t type = first->attr.sample_type, words = record->size / sizeof(uint64_t);
    uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    uint64_t others = type & PERF_SAMPLE_IDENTIFIER
                          ? 0
                          : __builtin_popcountll(type & (is_sample ? before : after));

    if (others + 1 >= words)
        return NULL;

    struct perf_id key = {((const uint64_t *)record)[is_sample ? 1 + others : words - 1 - others]};
    const struct perf_id *found = VECTOR_SEARCH(&data->ids, &key, compare_ids);

    /* The records that perf makes up itself have an id of 0. */
    return found ? &data->events.items[found->event] : key.id ? NULL : first;
}
