/*
 * Copies a CodeBlob, the JVM's unit of generated code, and its names into the caller's struct. It
 * is compiled into BPF for events, and into the daemon for rundowns.
 */
#pragma once

#include "bpf/runtimes/peek.h"

#define HOTSPOT_TEXT_MAX 10240 /* of a class name, a method name or a signature */
#define HOTSPOT_BLOB_NAME_MAX 256
#define HOTSPOT_NOT_OSR (-1) /* InvocationEntryBci */

enum hotspot_site {
    HOTSPOT_COMMITTED, /* argument 0 is a finished blob */
    HOTSPOT_RETURNED,  /* the result is a finished blob */
    HOTSPOT_TRIMMED,   /* argument 0 is about to shrink to argument 1 bytes of code */
    HOTSPOT_FREED,
    HOTSPOT_STUB_MADE, /* a routine is finished, within a blob that was reported when it was empty
                        */
    HOTSPOT_FIRST_RUN = SITE_DETAIL, /* argument 1 is a Method that is about to get its counters */
    HOTSPOT_FIRST_RUN_JDK_11,        /* the same, in argument 0 */
    HOTSPOT_PROFILED, /* argument 0 is a handle of one that gets a profile, which does for counters
                       */
    HOTSPOT_CLASS_BEGUN, /* argument 0 is a class that is about to be initialized */
};

/* What only the daemon needs, to copy debug data. A field that a release lacks is 0. */
struct hotspot_debug_layout {
    __u8 is_known, skips_zero;
    __u8 class_has_file; /* and not its constant pool */
    __u32 _source_file_name_index, ImmutableOopMapSet_count;
    struct {
        __u32 _constMethod_size, _flags, _code_size, size;
    } ConstMethod;
    struct {
        __u32 _compile_id, _oop_maps, _scopes_pcs_offset, _metadata_offset;
        __u32 _scopes_data_begin, _dependencies_offset;
        __u32 _immutable_data, _immutable_data_size, _scopes_data_offset;
        __u32 _mutable_data, _relocation_size;
    } nmethod;
};

/* Offsets under the JVM's own names, all taken from its VMStructs table. */
struct hotspot_layout {
    struct {
        __u32 _name, _size, _frame_size;
        __u32 _code_begin, _code_end; /* pointers; or if `offsets`, _code_offset and _data_offset */
        __u32 offsets;
    } CodeBlob;
    struct {
        __u32 _method, _entry_bci, _comp_level;
    } nmethod;
    struct {
        __u32 _constMethod, _method_counters, _method_data;
    } Method;
    struct {
        __u32 _constants, _name_index, _signature_index;
    } ConstMethod;
    struct {
        __u32 _pool_holder, size;
    } ConstantPool;
    struct {
        __u32 _name, _layout_helper, _next_link;
        __u32 _subklass, _next_sibling; /* only where the loaders' lists are not described */
    } Klass;
    struct {
        __u32 _methods;
    } InstanceKlass;
    struct {
        __u32 _length, _data;
    } Array;
    struct {
        __u32 _klasses, _next;
    } ClassLoaderData;
    struct {
        __u32 _length, _body;
    } Symbol;
    struct {
        __u32 _len, _data;
    } GrowableArray;
    struct {
        __u32 _memory, _segmap, _log2_segment_size;
    } CodeHeap;
    struct {
        __u32 _low, _high;
    } VirtualSpace;
    struct {
        __u32 _length, _used, size;
    } HeapBlock;
    __u32 has_one_heap; /* as in JDK 8: CodeCache_heaps points to that, and not to an array */
    __u64 CodeCache_heaps, ClassLoaderDataGraph_head; /* link-time addresses */
    __u64 Object_klass;                               /* likewise, where there is a _subklass */
    __u64 StubCodeDesc_list, UseCompiler; /* from the symbol table; 0 if that lacks them */
    struct hotspot_debug_layout debug;
};

enum hotspot_text {
    HOTSPOT_CLASS, /* or the name of a blob that is no method */
    HOTSPOT_METHOD,
    HOTSPOT_SIGNATURE,
    HOTSPOT_TEXTS,
};

struct hotspot_blob {
    __u64 address; /* 0 for an interpreted method, whose range is its Method */
    __u64 code_begin, code_end;
    __u64 method; /* 0 for a stub */
    __s32 frame_words, entry_bci;
    __u8 level;
    __u8 named;                   /* false if the names could not be read */
    __u16 lengths[HOTSPOT_TEXTS]; /* a text of HOTSPOT_TEXT_MAX bytes may have been cut */
    char text[HOTSPOT_TEXTS * HOTSPOT_TEXT_MAX]; /* one after another; only this much is sent */
};

DECODER __u64 hotspot_blob_size(const struct hotspot_blob *blob)
{
    return __builtin_offsetof(struct hotspot_blob, text) + blob->lengths[HOTSPOT_CLASS] +
           blob->lengths[HOTSPOT_METHOD] + blob->lengths[HOTSPOT_SIGNATURE];
}

/* Starts `blob` afresh. Fails unless the code lies within the blob. */
DECODER int hotspot_read_range(struct target *target, const struct hotspot_layout *layout,
                               __u64 address, struct hotspot_blob *blob)
{
    __u32 size, begin, end;

    __builtin_memset(blob, 0, __builtin_offsetof(struct hotspot_blob, text));
    blob->address = address;
    if (PEEK(target, address + layout->CodeBlob._size, size) ||
        PEEK(target, address + layout->CodeBlob._frame_size, blob->frame_words))
        return -1;
    if (layout->CodeBlob.offsets) {
        if (PEEK(target, address + layout->CodeBlob._code_begin, begin) ||
            PEEK(target, address + layout->CodeBlob._code_end, end))
            return -1;
        blob->code_begin = address + begin;
        blob->code_end = address + end;
    } else if (PEEK(target, address + layout->CodeBlob._code_begin, blob->code_begin) ||
               PEEK(target, address + layout->CodeBlob._code_end, blob->code_end)) {
        return -1;
    }
    if (blob->code_begin <= address || blob->code_end < blob->code_begin ||
        blob->code_end > address + size)
        return -1;
    return 0;
}

/* Appends the Symbol that `slot` points to. */
DECODER int hotspot_read_symbol(struct target *target, const struct hotspot_layout *layout,
                                __u64 slot, struct hotspot_blob *blob, enum hotspot_text which)
{
    __u64 symbol, used = blob->lengths[HOTSPOT_CLASS] + blob->lengths[HOTSPOT_METHOD];
    __u16 whole;

    if (PEEK(target, slot, symbol) || PEEK(target, symbol + layout->Symbol._length, whole))
        return -1;

    __u64 length = whole < HOTSPOT_TEXT_MAX ? whole : HOTSPOT_TEXT_MAX;

    PIN(length);
    PIN(used);
    if (length == 0 || length > HOTSPOT_TEXT_MAX || used > 2UL * HOTSPOT_TEXT_MAX ||
        peek(target, symbol + layout->Symbol._body, blob->text + used, length))
        return -1;
    blob->lengths[which] = length;
    return 0;
}

DECODER int hotspot_read_method(struct target *target, const struct hotspot_layout *layout,
                                struct hotspot_blob *blob)
{
    __u64 const_method, pool, holder;
    __u16 name, signature;

    if (PEEK(target, blob->method + layout->Method._constMethod, const_method) ||
        PEEK(target, const_method + layout->ConstMethod._constants, pool) ||
        PEEK(target, const_method + layout->ConstMethod._name_index, name) ||
        PEEK(target, const_method + layout->ConstMethod._signature_index, signature) ||
        PEEK(target, pool + layout->ConstantPool._pool_holder, holder))
        return -1;

    __u64 slots = pool + layout->ConstantPool.size;

    if (hotspot_read_symbol(target, layout, holder + layout->Klass._name, blob, HOTSPOT_CLASS) ||
        hotspot_read_symbol(target, layout, slots + name * sizeof(__u64), blob, HOTSPOT_METHOD))
        return -1;
    return hotspot_read_symbol(target, layout, slots + signature * sizeof(__u64), blob,
                               HOTSPOT_SIGNATURE);
}

DECODER bool hotspot_text_is(const char *text, const char *word, unsigned size)
{
    bool same = true;

    for (unsigned i = 0; i < size; i++)
        same &= text[i] == word[i];
    return same;
}

/* Call it after hotspot_read_range(). It sets `named` if it succeeds. */
DECODER void hotspot_read_names(struct target *target, const struct hotspot_layout *layout,
                                struct hotspot_blob *blob)
{
    __u64 name;

    if (PEEK(target, blob->address + layout->CodeBlob._name, name))
        return;

    int length = peek_string(target, name, blob->text, HOTSPOT_BLOB_NAME_MAX);

    if (length <= 0)
        return;
    /* Its name is the only sign, in all releases alike, that a blob is a method. */
    if (hotspot_text_is(blob->text, "nmethod", sizeof("nmethod")) ||
        hotspot_text_is(blob->text, "native nmethod", sizeof("native nmethod"))) {
        /* _comp_level is an int in some releases, whose low byte comes first. */
        blob->named = !PEEK(target, blob->address + layout->nmethod._method, blob->method) &&
                      !PEEK(target, blob->address + layout->nmethod._entry_bci, blob->entry_bci) &&
                      !PEEK(target, blob->address + layout->nmethod._comp_level, blob->level) &&
                      !hotspot_read_method(target, layout, blob);
    } else {
        blob->lengths[HOTSPOT_CLASS] = length;
        blob->named = true;
    }
}

/* Starts `blob` afresh, and sets `named` if it succeeds. */
DECODER void hotspot_read_interpreted(struct target *target, const struct hotspot_layout *layout,
                                      __u64 method, struct hotspot_blob *blob)
{
    __builtin_memset(blob, 0, __builtin_offsetof(struct hotspot_blob, text));
    blob->method = blob->code_begin = method;
    blob->code_end = method + 1;
    blob->named = hotspot_read_method(target, layout, blob) == 0;
}

/* Without compilers, as under -Xint, no method gets counters, and so all may have run. */
DECODER bool hotspot_only_interprets(struct target *target, const struct hotspot_layout *layout,
                                     __u64 bias)
{
    __u8 compiles;

    return layout->UseCompiler && PEEK(target, bias + layout->UseCompiler, compiles) == 0 &&
           !compiles;
}

/* Whether a Method's pointer at this offset is set. */
DECODER bool hotspot_method_has(struct target *target, __u64 method, __u32 offset)
{
    __u64 pointer;

    return PEEK(target, method + offset, pointer) == 0 && pointer;
}
