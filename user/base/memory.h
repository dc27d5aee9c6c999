/*
 * Allocation and ownership. Running out of memory ends the program: every size that a target
 * controls is capped before it gets here, so a failure is the machine's and not the input's.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define SWAP(a, b)                  \
    do {                            \
        __auto_type swapped_ = (a); \
        (a) = (b);                  \
        (b) = swapped_;             \
    } while (0)
#define UNUSED __attribute__((unused))
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define KIB 1024UL
#define MIB (1024 * KIB)

__attribute__((returns_nonnull)) void *must_have(void *allocation);
PRINTF(1) __attribute__((returns_nonnull)) char *xprintf(const char *format, ...);

#define xmalloc(size) must_have(malloc((size) ?: 1))
#define xstrdup(text) ((char *)must_have(strdup(text)))
#define NEW(type) ((type *)must_have(calloc(1, sizeof(type))))

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(close_fd)

/* After DEFINE_CLEANUP(type, f), a variable marked AUTO(f) is passed to f unless it is NULL. */
#define DEFINE_CLEANUP(type, function)                    \
    static inline UNUSED void function##_cleanup(type *p) \
    {                                                     \
        if (*p)                                           \
            function(*p);                                 \
    }
#define AUTO(function) CLEANUP(function##_cleanup)

/* These move ownership out of a variable. */
#define TAKE(pointer)                   \
    ({                                  \
        __auto_type taken_ = (pointer); \
        (pointer) = NULL;               \
        taken_;                         \
    })
#define TAKE_FD(fd)        \
    ({                     \
        int taken_ = (fd); \
        (fd) = -1;         \
        taken_;            \
    })

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_fd(int *fd)
{
    if (*fd >= 0)
        close(TAKE_FD(*fd));
}

DEFINE_CLEANUP(FILE *, fclose)

/* A growing array. Zero is the empty one; free(vector.items) ends it. */
#define VECTOR(type)            \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }
#define VECTOR_PUSH(vector, ...)                                                             \
    ({                                                                                       \
        __auto_type vector_ = (vector);                                                      \
        if (vector_->count == vector_->capacity) {                                           \
            vector_->capacity = MAX(2 * vector_->capacity, 8);                               \
            vector_->items = must_have(                                                      \
                reallocarray(vector_->items, vector_->capacity, sizeof(vector_->items[0]))); \
        }                                                                                    \
        vector_->items[vector_->count] = (__VA_ARGS__);                                      \
        &vector_->items[vector_->count++];                                                   \
    })
#define VECTOR_FOREACH(item, vector)                                                           \
    for (__auto_type item = (vector)->items; item && item < (vector)->items + (vector)->count; \
         item++)
#define VECTOR_SORT(vector, compare)                                                    \
    ((vector)->count                                                                    \
         ? qsort((vector)->items, (vector)->count, sizeof((vector)->items[0]), compare) \
         : (void)0)
#define VECTOR_SEARCH(vector, key, compare)                                                    \
    ((vector)->count                                                                           \
         ? bsearch(key, (vector)->items, (vector)->count, sizeof((vector)->items[0]), compare) \
         : NULL)
/* How many items from the start meet a condition that no later one meets. */
#define VECTOR_PARTITION(item, vector, condition)             \
    ({                                                        \
        size_t low_ = 0;                                      \
        for (size_t high_ = (vector)->count; low_ < high_;) { \
            size_t middle_ = (low_ + high_) / 2;              \
            __auto_type item = &(vector)->items[middle_];     \
            if (condition)                                    \
                low_ = middle_ + 1;                           \
            else                                              \
                high_ = middle_;                              \
        }                                                     \
        low_;                                                 \
    })
#define AUTO_VECTOR AUTO_FREE /* `items` comes first */
