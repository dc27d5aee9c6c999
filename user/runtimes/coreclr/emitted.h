/*
 * The daemon's copy of the metadata of a module that is made with Reflection.Emit, put together
 * from pieces of its pools. Zero is the empty copy. The pieces are untrusted.
 */
#pragma once

#include "bpf/event.h"
#include "bpf/runtimes/coreclr/pools.h"
#include "runtimes/assembly/metadata.h"

struct emitted {
    struct buffer pools[POOLS];
    struct metadata metadata; /* points into the pools, so a new piece ends all that it gave out */
    size_t size;              /* of all pools */
    bool has_gap;             /* a piece could not be added */
};

void emitted_free(struct emitted *emitted);

/* Pieces may overlap, and may be older than those before them. None grows it past `size_max`. */
void emitted_add(struct emitted *emitted, const struct coreclr_pool_piece *piece, size_t size_max);
/* Fills an empty copy from the target. False unless it is whole. */
bool emitted_read(struct emitted *emitted, struct target *target,
                  const struct coreclr_layout *layout, uint64_t module, size_t size_max);
/* Whether it can be a later state of the same module. */
bool emitted_continues(const struct emitted *emitted, const struct emitted *earlier);
/* Whether it has come as far as a row of TypeDef, and as one of MethodDef unless that is 0. */
bool emitted_has(const struct emitted *emitted, uint32_t type, uint32_t method);
