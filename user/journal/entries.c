#include "journal/entries.h"

#include "journal/batch.h"

#define LEVEL 3
#define WINDOW_LOG 20
#define BATCH_BYTES (256 * KIB)
#define FRAME_BYTES (256 * KIB)

static bool has_process(enum journal_type type)
{
    return type != JOURNAL_MARK && type != JOURNAL_CLOSE;
}

static void add_process(struct buffer *out, const struct process_id *id)
{
    buffer_add_varint(out, id->pid);
    buffer_add_varint(out, id->start_time);
    buffer_add_varint(out, id->exec);
}

static void take_process(struct cursor *in, struct process_id *id)
{
    id->pid = cursor_varint(in);
    id->start_time = cursor_varint(in);
    id->exec = cursor_varint(in);
}

static void encode(const struct journal_entry *entry, struct buffer *out)
{
    const uint64_t *times = entry->clocks.times;

    if (has_process(entry->type))
        add_process(out, &entry->process);
    switch (entry->type) {
    case JOURNAL_RECORDS:
    case JOURNAL_SNAPSHOT:
        batch_encode(entry->records.items, entry->records.count, out);
        break;
    case JOURNAL_FORK:
        add_process(out, &entry->parent);
        break;
    case JOURNAL_GAP:
        buffer_add_varint(out, entry->gap.since);
        buffer_add_varint(out, entry->gap.until);
        buffer_add_varint(out, entry->gap.start);
        buffer_add_varint(out, entry->gap.end);
        buffer_add_varint(out, entry->dropped);
        break;
    case JOURNAL_END:
        buffer_add_varint(out, entry->time);
        break;
    case JOURNAL_MARK:
        buffer_add_varint(out, entry->time);
        for (int i = 0; i < STAMP_CLOCKS; i++)
            buffer_add_difference(out, times[i], i ? times[STAMP_MONOTONIC] : entry->time);
        break;
    case JOURNAL_SHARED:
        add_process(out, &entry->parent);
        buffer_add_varint(out, entry->gap.start);
        buffer_add_varint(out, entry->gap.end);
        break;
    case JOURNAL_PROOF:
        buffer_add_varint(out, entry->proof.unconfirmed_since + 1); /* so that NEVER is 0 */
        buffer_add_varint(out, entry->proof.cpu_time);
        buffer_add_varint(out, entry->proof.cpu_read);
        buffer_add_varint(out, entry->proof.complete);
        break;
    default:
        break;
    }
}

static bool decode(struct cursor *in, struct journal_entry *entry, struct entry_visitor *visitor)
{
    uint64_t *times = entry->clocks.times;

    if (has_process(entry->type))
        take_process(in, &entry->process);
    switch (entry->type) {
    case JOURNAL_RECORDS:
    case JOURNAL_SNAPSHOT:
        return !in->failed && (!visitor->wants_records(visitor, &entry->process) ||
                               batch_decode(in, &entry->records) == 0);
    case JOURNAL_FORK:
        take_process(in, &entry->parent);
        break;
    case JOURNAL_GAP:
        entry->gap.since = cursor_varint(in);
        entry->gap.until = cursor_varint(in);
        entry->gap.start = cursor_varint(in);
        entry->gap.end = cursor_varint(in);
        entry->dropped = cursor_varint(in);
        break;
    case JOURNAL_END:
        entry->time = cursor_varint(in);
        break;
    case JOURNAL_MARK:
        entry->time = cursor_varint(in);
        for (int i = 0; i < STAMP_CLOCKS; i++)
            times[i] = cursor_difference(in, i ? times[STAMP_MONOTONIC] : entry->time);
        break;
    case JOURNAL_SHARED:
        take_process(in, &entry->parent);
        entry->gap.start = cursor_varint(in);
        entry->gap.end = cursor_varint(in);
        break;
    case JOURNAL_PROOF:
        entry->proof.unconfirmed_since = cursor_varint(in) - 1;
        entry->proof.cpu_time = cursor_varint(in);
        entry->proof.cpu_read = cursor_varint(in);
        entry->proof.complete = cursor_varint(in);
        break;
    default:
        break;
    }
    return !in->failed;
}

void entry_writer_begin(struct entry_writer *writer, int directory, uint64_t time, bool continues)
{
    entry_writer_free(writer);
    writer->stream = zstream_new(LEVEL, WINDOW_LOG);
    writer->error = segment_create(directory, time, continues, &writer->segment);
}

static void write_one(struct entry_writer *writer, const struct journal_entry *entry)
{
    AUTO_BUFFER struct buffer content = {};

    encode(entry, &content);
    buffer_add_varint(&writer->entries, entry->type);
    buffer_add_varint(&writer->entries, content.size);
    buffer_add(&writer->entries, content.data, content.size);
    if (writer->entries.size >= FRAME_BYTES)
        entry_writer_flush(writer);
}

void entry_writer_add(struct entry_writer *writer, const struct journal_entry *entry)
{
    struct journal_entry part = *entry;
    size_t bytes = 0;

    part.records.count = 0;
    VECTOR_FOREACH (record, &entry->records) {
        if (bytes >= BATCH_BYTES) {
            write_one(writer, &part);
            part.records = (record_list){record};
            bytes = 0;
        }
        part.records.count++;
        bytes += record_bytes(record);
    }
    write_one(writer, &part);
}

int entry_writer_flush(struct entry_writer *writer)
{
    AUTO_BUFFER struct buffer frame = {};

    if (writer->entries.size && !writer->error) {
        zstream_pack(writer->stream, &writer->entries, ZSTD_e_flush, &frame);
        writer->error = segment_append(&writer->segment, frame.data, frame.size);
    }
    buffer_free(&writer->entries);
    return writer->error;
}

void entry_writer_free(struct entry_writer *writer)
{
    segment_close(&writer->segment);
    ZSTD_freeCCtx(writer->stream);
    buffer_free(&writer->entries);
    *writer = (struct entry_writer){.segment.fd = -1};
}

int entries_read(struct segment *segment, struct entry_visitor *visitor)
{
    AUTO(ZSTD_freeDCtx) ZSTD_DCtx *stream = must_have(ZSTD_createDCtx());

    return entries_read_on(segment, stream, visitor);
}

int entries_read_on(struct segment *segment, ZSTD_DCtx *stream, struct entry_visitor *visitor)
{
    AUTO_BUFFER struct buffer frame = {}, entries = {};
    int r;

    while ((r = segment_read(segment, &frame)) > 0) {
        entries.size = 0;
        if (zstream_unpack(stream, buffer_cursor(&frame), &entries, FRAME_SIZE_MAX) < 0)
            return -EBADMSG;
        for (struct cursor in = buffer_cursor(&entries); in.left;) {
            uint64_t type = cursor_varint(&in);
            struct cursor content = cursor_block(&in);
            struct journal_entry entry = {.type = type};
            bool known = type >= JOURNAL_RECORDS && type < JOURNAL_TYPE_END;
            bool whole = !in.failed && (!known || decode(&content, &entry, visitor));

            if (whole && known)
                visitor->visit(visitor, &entry);
            record_list_free(&entry.records);
            if (!whole)
                return -EBADMSG;
        }
    }
    return r;
}
