/*
 * Copies of machine code, for `perf annotate`. They are kept apart from the journal, so that their
 * bulk never pushes names out.
 */
#pragma once

#include "journal/segment.h"

#define CODE_DIRECTORY "code"
#define CODE_PIECE_MAX (4 * MIB)

/* The code of the range that came to `start` at `time`. */
struct code_piece {
    uint64_t time, start, size;
    uint64_t read; /* by when the bytes had been read; the code may have been replaced before */
    const void *bytes;
};

/* Pieces on their way into one frame. Zero is empty. */
struct code_batch {
    uint64_t first, last; /* their times */
    struct buffer pieces;
};

void code_batch_add(struct code_batch *batch, const struct code_piece *piece);
/* Makes the frame, and empties the batch. */
void code_batch_pack(struct code_batch *batch, struct buffer *frame);

struct code_search {
    bool (*wants)(uint64_t first, uint64_t last, void *context); /* any piece of these times */
    void (*found)(const struct code_piece *piece, void *context);
    void *context;
};

/* It keeps the times of the frames that it has passed, so a later search reads only new ones. */
struct code_store {
    const char *state_directory;
    VECTOR(struct skimmed_segment) segments; /* starts as zero */
};

void code_store_free(struct code_store *store);
/* What is missing or damaged is not found. */
void code_store_search(struct code_store *store, const struct code_search *search);
