/*
 * Copies the metadata of a module that is made with Reflection.Emit. It has no image: the runtime
 * keeps each table, the strings and the blobs in a pool, which is a chain of segments that grows at
 * its end. BPF sends what is new ahead of each method, and the daemon can read all of it.
 */
#pragma once

#include "bpf/runtimes/coreclr/method.h"

/* A table's pool has the table's number in ECMA-335. */
enum coreclr_pool {
    POOL_MODULE = 0x00,
    POOL_TYPE_REF = 0x01,
    POOL_TYPE_DEF = 0x02,
    POOL_METHOD_DEF = 0x06,
    POOL_TYPE_SPEC = 0x1b,
    POOL_ASSEMBLY = 0x20,
    POOL_ASSEMBLY_REF = 0x23,
    POOL_NESTED_CLASS = 0x29,
    POOL_STRINGS,
    POOL_BLOBS,
    POOLS,
};

/* Those that names are made from. */
#define POOLS_COPIED                                                                \
    (1ULL << POOL_MODULE | 1ULL << POOL_TYPE_REF | 1ULL << POOL_TYPE_DEF |          \
     1ULL << POOL_METHOD_DEF | 1ULL << POOL_TYPE_SPEC | 1ULL << POOL_ASSEMBLY |     \
     1ULL << POOL_ASSEMBLY_REF | 1ULL << POOL_NESTED_CLASS | 1ULL << POOL_STRINGS | \
     1ULL << POOL_BLOBS)

/* An event has the first `size` of the bytes. */
struct coreclr_pool_piece {
    struct coreclr_module_id id;
    __u32 offset, size;
    __u16 pool, row_size; /* 0 for the strings and the blobs */
    __u8 bytes[CORECLR_CHUNK_MAX];
};

/* How much of each pool has been copied. */
struct coreclr_pool_progress {
    __u32 copied[POOLS];
    __u16 index_size; /* of the tables' columns, at that time */
};

struct coreclr_pool_walk {
    struct coreclr_pool_progress progress;
    __u64 metadata; /* the CMiniMdRW */
    /* A row of MethodDef to copy again, or 0. Its flags are set long after it is added. */
    __u32 method;
    __u32 turn;     /* counts through the pools, and then that row */
    __u64 segment;  /* 0 between two turns */
    __u64 base;     /* the segment's offset in its pool */
    __u64 from, to; /* what is left to copy in this turn */
    __u16 pool, row_size;
    bool finished;
};

DECODER __u16 coreclr_row_size(struct target *target, const struct coreclr_layout *layout,
                               __u64 metadata, __u64 table)
{
    return coreclr_follow(target, metadata + layout->CMiniMdRW.m_TableDefs +
                                      table * layout->CMiniTableDef.size +
                                      layout->CMiniTableDef.m_cbRec);
}

/* The caller has set `progress` and `method`. */
DECODER void coreclr_begin_pools(struct target *target, const struct coreclr_layout *layout,
                                 __u64 module, struct coreclr_pool_walk *walk)
{
    __u64 assembly = coreclr_follow(target, module + layout->Module.PEAssembly);
    __u64 importer = coreclr_follow(target, assembly + layout->PEAssembly.m_pMDImport);

    walk->metadata = coreclr_follow(target, importer + layout->MDInternalRW.m_pStgdb);
    walk->turn = walk->segment = walk->finished = 0;

    /* A row of this table is two indexes. */
    __u16 index_size = coreclr_row_size(target, layout, walk->metadata, POOL_NESTED_CLASS) / 2;

    if (walk->progress.index_size != index_size)
        walk->progress = (struct coreclr_pool_progress){.index_size = index_size};
}

/*
 * Once in a module's life the runtime rewrites its tables, in order, with indexes of four bytes in
 * place of two. If the first table is now as the last one was when the walk began, then that was
 * not under way in between. A row of the first is a 16-bit number and four indexes.
 */
DECODER bool coreclr_pools_held(struct target *target, const struct coreclr_layout *layout,
                                const struct coreclr_pool_walk *walk)
{
    return coreclr_row_size(target, layout, walk->metadata, POOL_MODULE) ==
           sizeof(__u16) + 4UL * walk->progress.index_size;
}

DECODER void coreclr_begin_turn(struct target *target, const struct coreclr_layout *layout,
                                struct coreclr_pool_walk *walk, __u64 turn)
{
    __u64 pool = turn < POOLS ? turn : POOL_METHOD_DEF;

    walk->pool = pool;
    walk->base = walk->row_size = 0;
    walk->segment = walk->metadata + (pool == POOL_STRINGS ? layout->CMiniMdRW.m_StringHeap
                                      : pool == POOL_BLOBS ? layout->CMiniMdRW.m_BlobHeap
                                                           : layout->CMiniMdRW.m_Tables +
                                                                 pool * layout->RecordPool.size);
    if (pool < POOL_STRINGS)
        walk->row_size = coreclr_row_size(target, layout, walk->metadata, pool);
    PIN(turn);
    if (turn < POOLS) {
        __u32 copied = walk->progress.copied[turn];

        /* Another thread may have been filling in what was then the last row. */
        walk->from = copied < walk->row_size ? 0 : copied - walk->row_size;
        walk->to = ~0U;
    } else {
        walk->to = (__u64)walk->method * walk->row_size;
        walk->from = walk->to - walk->row_size;
    }
}

/*
 * One step of the walk, which may yield a piece: if not, its size is 0. False at the end, where
 * `finished` tells whether all has been copied.
 */
DECODER bool coreclr_step_pools(struct target *target, const struct coreclr_layout *layout,
                                struct coreclr_pool_walk *walk, struct coreclr_pool_piece *piece)
{
    __u64 next, data;
    __u32 used;

    piece->size = 0;
    if (!walk->segment) {
        __u64 turn = walk->turn++;

        walk->finished = turn > POOLS || (turn == POOLS && !walk->method);
        if (!walk->finished && (turn == POOLS || POOLS_COPIED >> turn & 1))
            coreclr_begin_turn(target, layout, walk, turn);
        return !walk->finished;
    }
    /* In this order, since a segment's size is final once it has a successor. */
    if (PEEK(target, walk->segment + layout->StgPoolSeg.m_pNextSeg, next) ||
        PEEK(target, walk->segment + layout->StgPoolSeg.m_cbSegNext, used) ||
        PEEK(target, walk->segment + layout->StgPoolSeg.m_pSegData, data))
        return false;

    __u64 end = walk->base + used, stop = end < walk->to ? end : walk->to;

    if (walk->from < stop) {
        __u64 size = stop - walk->from, turn = walk->turn - 1;

        PIN(size);
        if (size > CORECLR_CHUNK_MAX)
            size = CORECLR_CHUNK_MAX;
        if (peek(target, data + walk->from - walk->base, piece->bytes, size) ||
            !coreclr_pools_held(target, layout, walk))
            return false;
        piece->offset = walk->from;
        piece->size = size;
        piece->pool = walk->pool;
        piece->row_size = walk->row_size;
        walk->from += size;
        PIN(turn);
        if (turn < POOLS)
            walk->progress.copied[turn] = walk->from;
    }
    if (walk->from >= stop) {
        walk->segment = walk->from < walk->to ? next : 0;
        walk->base = end;
    }
    return true;
}
