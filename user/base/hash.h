/* uthash's tables, whose items have their handle as `hh`. */
#pragma once

#include <uthash.h>

#include "base/memory.h"

/* Empties a table. The statements that follow `item` run for each, before it is freed. */
#define HASH_FREE(head, item, ...) \
    while (head) {                 \
        __auto_type item = (head); \
        HASH_DEL(head, item);      \
        __VA_ARGS__;               \
        free(item);                \
    }
