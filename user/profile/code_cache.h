/*
 * The machine code of JIT functions, which the unwinder reads from the code store and keeps here.
 */
#pragma once

#include "journal/code_store.h"
#include "journal/process_history.h"

/* Set the store's directory and `is_live`, and leave the rest zero. */
struct code_cache {
    struct code_store store;
    bool is_live; /* the store is still growing, so each piece is fetched when it is first needed */
    struct cached_code *pieces;
};

void code_cache_free(struct code_cache *cache);
/* The code of a range that the history has now, or NULL if no copy of it was kept. */
uint8_t *code_cache_find(struct code_cache *cache, const struct process_history *history,
                         const struct range *range);
