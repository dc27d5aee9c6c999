/*
 * Remembers which code belongs to which application domain, since Mono frees a domain's code all at
 * once, with no event for each piece. The root domain is never freed, and is left out.
 */
#include <uthash.h>

#include "runtimes/mono/mono.h"

#define PIECES_MAX (1 << 20)

/* A process has a hash table of these, by `start`. */
struct piece {
    uint64_t start, domain;
    uint32_t size;
    UT_hash_handle hh;
};

void mono_domains_remove(struct instance *instance, const struct mono_code *code)
{
    struct piece *pieces = mono_state_of(instance)->pieces, *piece;

    HASH_FIND(hh, pieces, &code->start, sizeof(code->start), piece);
    if (!piece)
        return;
    HASH_DEL(pieces, piece);
    free(piece);
    mono_state_of(instance)->pieces = pieces;
}

void mono_domains_add(struct instance *instance, const struct mono_code *code)
{
    mono_domains_remove(instance, code);

    struct piece *pieces = mono_state_of(instance)->pieces;

    if (!code->domain_id || HASH_COUNT(pieces) >= PIECES_MAX)
        return;

    struct piece *piece = NEW(struct piece);

    *piece = (struct piece){code->start, code->domain, code->size};
    HASH_ADD(hh, pieces, start, sizeof(piece->start), piece);
    mono_state_of(instance)->pieces = pieces;
}

void mono_domains_unload(struct instance *instance, uint64_t domain, struct sink *sink)
{
    struct piece *pieces = mono_state_of(instance)->pieces, *piece, *next;

    HASH_ITER (hh, pieces, piece, next) {
        if (piece->domain != domain)
            continue;
        sink_unload(sink, piece->start, piece->size);
        HASH_DEL(pieces, piece);
        free(piece);
    }
    mono_state_of(instance)->pieces = pieces;
}

void mono_domains_release(struct instance *instance)
{
    struct piece *pieces = mono_state_of(instance)->pieces, *piece, *next;

    HASH_ITER (hh, pieces, piece, next) {
        HASH_DEL(pieces, piece);
        free(piece);
    }
}
