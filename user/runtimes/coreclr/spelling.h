/* Names spelled from metadata, as CoreCLR spells them. */
#pragma once

#include "runtimes/assembly/metadata.h"

/*
 * A name that is being built. Its length and the work on it are bounded. The caller frees `text`.
 */
struct spelling {
    struct buffer text;
    unsigned depth, steps;
    bool failed;
    /* Spells a type that a signature made by the runtime gives by its handle. */
    void (*spell_handle)(struct spelling *spelling, uint64_t handle);
};

void spell_text(struct spelling *spelling, const char *text); /* fails on NULL */
PRINTF(2) void spell_format(struct spelling *spelling, const char *format, ...);
/* As reflection writes a TypeDef: `Space.Outer+Inner`. */
void spell_reflected(struct spelling *spelling, const struct metadata *metadata, uint32_t type);
/* As IL assembly writes a TypeDef or a TypeRef: `[Assembly]Space.Outer/Inner`. */
void spell_class(struct spelling *spelling, const struct metadata *metadata,
                 enum metadata_table table, uint32_t row);
/* `instance void NAME(int32)`. `metadata` may be NULL, and then tokens fail. */
void spell_signature(struct spelling *spelling, const struct metadata *metadata,
                     struct cursor *signature, const char *name);
