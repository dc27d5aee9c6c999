#include "journal/code_store.h"

#include <fcntl.h>

#include "base/zstream.h"

#define LEVEL 1
#define WINDOW_LOG 17

/* Ahead of the compressed pieces, so that a search can pass over most frames. */
struct times {
    uint64_t first, last;
};

struct skimmed_frame {
    uint64_t position;
    struct times times;
};

struct skimmed_segment {
    uint64_t number, end;
    VECTOR(struct skimmed_frame) frames;
};

void code_batch_add(struct code_batch *batch, const struct code_piece *piece)
{
    batch->first = batch->pieces.size ? MIN(batch->first, piece->time) : piece->time;
    batch->last = MAX(batch->last, piece->time);
    buffer_add_varint(&batch->pieces, piece->time);
    buffer_add_varint(&batch->pieces, piece->start);
    buffer_add_difference(&batch->pieces, piece->read, piece->time);
    buffer_add_varint(&batch->pieces, piece->size);
    buffer_add(&batch->pieces, piece->bytes, piece->size);
}

void code_batch_pack(struct code_batch *batch, struct buffer *frame)
{
    AUTO(ZSTD_freeCCtx) ZSTD_CCtx *stream = zstream_new(LEVEL, WINDOW_LOG);
    struct times times = {batch->first, batch->last};

    BUFFER_ADD(frame, times);
    zstream_pack(stream, &batch->pieces, ZSTD_e_end, frame);
    buffer_free(&batch->pieces);
    *batch = (struct code_batch){};
}

static void search_frame(struct segment at, const struct code_search *search)
{
    AUTO(ZSTD_freeDCtx) ZSTD_DCtx *stream = must_have(ZSTD_createDCtx());
    AUTO_BUFFER struct buffer frame = {}, pieces = {};

    if (segment_read(&at, &frame) <= 0)
        return;

    struct cursor in = buffer_cursor(&frame);

    if (!cursor_take(&in, sizeof(struct times)) ||
        zstream_unpack(stream, in, &pieces, FRAME_SIZE_MAX) < 0)
        return;
    for (in = buffer_cursor(&pieces); in.left && !in.failed;) {
        struct code_piece piece;

        piece.time = cursor_varint(&in);
        piece.start = cursor_varint(&in);
        piece.read = cursor_difference(&in, piece.time);
        piece.size = cursor_varint(&in);
        piece.bytes = cursor_take(&in, piece.size);
        if (!in.failed)
            search->found(&piece, search->context);
    }
}

void code_store_free(struct code_store *store)
{
    VECTOR_FOREACH (skimmed, &store->segments)
        free(skimmed->frames.items);
    free(store->segments.items);
    *store = (struct code_store){store->state_directory};
}

static const struct skimmed_segment *skim(struct code_store *store, struct segment segment)
{
    struct skimmed_segment *skimmed = NULL;
    struct times times;

    VECTOR_FOREACH (known, &store->segments)
        skimmed = known->number == segment.number ? known : skimmed;
    if (!skimmed)
        skimmed = VECTOR_PUSH(&store->segments,
                              (struct skimmed_segment){segment.number, segment.position});
    for (segment.position = skimmed->end; segment_skim(&segment, &times, sizeof(times));
         skimmed->end = segment.position)
        VECTOR_PUSH(&skimmed->frames, (struct skimmed_frame){skimmed->end, times});
    return skimmed;
}

void code_store_search(struct code_store *store, const struct code_search *search)
{
    AUTO_FREE char *path = xprintf("%s/" CODE_DIRECTORY, store->state_directory);
    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_VECTOR segment_name_list names = {};
    struct reason reason;

    segment_list(directory, &names);
    VECTOR_FOREACH (name, &names) {
        CLEANUP(segment_close) struct segment segment = {.fd = -1};

        if (segment_open(directory, name->number, &segment, &reason) < 0 ||
            segment.header.version > SEGMENT_VERSION)
            continue;

        const struct skimmed_segment *skimmed = skim(store, segment);

        VECTOR_FOREACH (frame, &skimmed->frames) {
            segment.position = frame->position;
            if (search->wants(frame->times.first, frame->times.last, search->context))
                search_frame(segment, search);
        }
    }
}
