/* The functions that samples end in, by process; and the callers of one of them. */
#pragma once

#include "profile/sample.h"
#include "profile/views/sample_tree.h"

enum hot_column {
    HOT_PROCESS,
    HOT_CONTAINER,
    HOT_RUNTIME,
    HOT_TIER,
    HOT_FUNCTION,
    HOT_COLUMNS,
};

struct hot_row {
    uint32_t pid;
    uint64_t samples;
    const char *texts[HOT_COLUMNS];
    UT_hash_handle hh;
    char key[];
};

typedef VECTOR(const struct hot_row *) hot_row_list;

enum hot_order {
    ORDER_SAMPLES,
    ORDER_PROCESS,
    ORDER_RUNTIME,
    ORDER_FUNCTION,
    HOT_ORDERS,
};

struct hot_list {
    struct sample_view view;
    struct hot_row *rows;
    uint64_t samples;

    /* The function whose callers are counted, in samples from `followed_since` on; or NULL. */
    char *followed;
    uint32_t followed_pid;
    uint64_t followed_since;
    struct node callers;
};

struct hot_list hot_list_new(void);
void hot_list_free(struct hot_list *list);
/* Empties the rows. The callers add up for as long as their function is followed. */
void hot_list_clear(struct hot_list *list);
/* A NULL row ends it. */
void hot_list_follow(struct hot_list *list, const struct hot_row *row, uint64_t since);
/* Those that have `filter` in a text, in any case, or as their pid. The caller frees the list. */
hot_row_list hot_list_rows(const struct hot_list *list, enum hot_order order, const char *filter);
