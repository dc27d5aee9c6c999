/*
 * Copies out of the runtime, into the caller's struct, all that a method's name is made from except
 * its modules' metadata. BPF does so at the event, since a dynamic method or a collectible type may
 * be freed and its memory reused before the daemon looks. A rundown uses the same code.
 */
#pragma once

#include "bpf/runtimes/coreclr/layout.h"
#include "bpf/runtimes/peek.h"

/* Powers of two. */
#define CORECLR_TYPES_MAX 256
#define CORECLR_TEXT_MAX 1024
#define CORECLR_BOUNDS_MAX 16384
#define CORECLR_CHUNK_MAX 16384UL

#define CORECLR_COPIED_MAX (64 * CORECLR_CHUNK_MAX)
#define CORECLR_ELEMENT_INTERNAL 0x21          /* in a signature, before a type handle */
#define CORECLR_ELEMENT_INTERNAL_MODIFIER 0x22 /* before a byte and a type handle */

/*
 * From .NET 10, LogStubs takes a PerfMapStubType. This one says that its block has been reported.
 */
#define CORECLR_STUB_TYPE_ARGUMENT 4
#define CORECLR_STUB_WITHIN_BLOCK 1

enum coreclr_site {
    CORECLR_COMPILED,
    CORECLR_STUB,
    CORECLR_COUNTING_PAGE,
    CORECLR_FIXUP_PAGE,
    CORECLR_PRECODE_PAGE,
    CORECLR_METHOD_DESTROYED,
    CORECLR_MEMORY_RELEASED,
    /* Not probes: these events describe a module, ahead of the first method that needs it. */
    CORECLR_MODULE,
    CORECLR_MODULE_BYTES,
    CORECLR_POOL_PIECE,
    CORECLR_PRECOMPILED = SITE_DETAIL,
};

/* The first six are the runtime's NativeCodeVersion::OptimizationTier. */
enum coreclr_tier {
    TIER_0,
    TIER_1,
    TIER_1_OSR,
    TIER_OPTIMIZED,
    TIER_0_INSTRUMENTED,
    TIER_1_INSTRUMENTED,
    TIER_MINIMAL,
    TIER_PRECOMPILED,
    TIER_UNKNOWN,
    TIER_UNTIERED, /* optimized, unless the module or the method forbids that */
};

/* A module's address is reused after an unload, but its loader allocator's serial number is not. */
struct coreclr_module_id {
    __u64 address, serial;
};

struct coreclr_module {
    struct coreclr_module_id id;
    __u64 base; /* of its PE image; 0 for one made with Reflection.Emit */
    __u32 size, image_flags, flags;
    __u32 device; /* these three, of the file mapped at `base`, come only from BPF */
    __u64 inode, file_offset;
    char name[CORECLR_TEXT_MAX];
    __u16 path[CORECLR_TEXT_MAX];
};

struct coreclr_module_bytes {
    struct coreclr_module_id id;
    __u64 offset;
    __u8 bytes[];
};

struct coreclr_stub {
    __u64 start, size;
    /* Where the two texts are, in case BPF finds them paged out and leaves them empty. */
    __u64 type_address, owner_address;
    char type[64], owner[128];
};

/* Whatever code overlaps this will not run again. */
struct coreclr_freed {
    __u64 start, size;
};

enum coreclr_shape {
    SHAPE_UNKNOWN,
    SHAPE_CLASS,
    SHAPE_VECTOR,
    SHAPE_ARRAY,
    SHAPE_OTHER
};

struct coreclr_type {
    __u64 handle;
    struct coreclr_module_id module;
    __u32 number; /* a class's TypeDef row, an array's rank, or else an ECMA-335 element type */
    __u8 shape;
    __u8 first;  /* of its children: generic arguments, or the element */
    __u16 count; /* some may lie past the types that there was room for */
};

/* An event has the head, and then the used part of each array. */
struct coreclr_method_head {
    __u64 desc, start, size;
    __u64 unread_name; /* where a dynamic method's name is, if its page was not in memory */
    __u32 row;         /* in the MethodDef table */
    __u16 flags3, flags;
    __u16 tier;
    __u16 type_count, name_size, signature_size, bounds_size;
    __u16 pools_unsent; /* BPF could not send all that is new in an emitted module: see pools.h */
};

struct coreclr_method {
    struct coreclr_method_head head;
    struct coreclr_type types[CORECLR_TYPES_MAX]; /* the first is the method's own */
    char name[CORECLR_TEXT_MAX];                  /* a dynamic method's, as is the signature */
    __u8 signature[CORECLR_TEXT_MAX];
    __u8 bounds[CORECLR_BOUNDS_MAX]; /* the packed map from native to IL offsets */

    /* The state of coreclr_step_types(), which keeps BPF from needing nested loops. */
    __u64 children[CORECLR_TYPES_MAX]; /* where the handles of each type's children are */
    __u32 parent, child;
};

static inline bool coreclr_is_dynamic(const struct coreclr_method_head *head)
{
    return (head->flags & METHOD_CLASSIFICATION) == METHOD_DYNAMIC;
}

/* A pointer in the target, or 0. Reading on from a null one fails in turn. */
DECODER __u64 coreclr_follow(struct target *target, __u64 address)
{
    __u64 value;

    return PEEK(target, address, value) ? 0 : value;
}

DECODER struct coreclr_module_id coreclr_identify(struct target *target,
                                                  const struct coreclr_layout *layout, __u64 module)
{
    __u64 allocator = coreclr_follow(target, module + layout->Module.LoaderAllocator);

    return (struct coreclr_module_id){
        module, coreclr_follow(target, allocator + layout->LoaderAllocator.m_nLoaderAllocator)};
}

/* Fills in all but the path, whose address it returns in `*ret_path`. */
DECODER int coreclr_read_module(struct target *target, const struct coreclr_layout *layout,
                                __u64 address, struct coreclr_module *module, __u64 *ret_path)
{
    __u64 assembly = coreclr_follow(target, address + layout->Module.PEAssembly);
    __u64 image = coreclr_follow(target, assembly + layout->PEAssembly.PEImage);
    __u64 loaded = coreclr_follow(target, image + layout->PEImage.LoadedImageLayout);
    __u64 name = coreclr_follow(target, address + layout->Module.m_pSimpleName);

    module->base = coreclr_follow(target, loaded + layout->PEImageLayout.Base);
    module->size = module->image_flags = module->device = 0;
    module->inode = module->file_offset = module->path[0] = 0;
    *ret_path = coreclr_follow(target, image + layout->PEImage.m_path);
    if (module->base && (PEEK(target, loaded + layout->PEImageLayout.Size, module->size) ||
                         PEEK(target, loaded + layout->PEImageLayout.Flags, module->image_flags)))
        return -1;
    if (peek_string(target, name, module->name, sizeof(module->name)) < 0)
        module->name[0] = '\0'; /* it lies in metadata, which may be paged out */
    module->id = coreclr_identify(target, layout, address);
    return PEEK(target, address + layout->Module.Flags, module->flags);
}

/* .NET 8 keeps a generic type's module in an optional slot of its canonical form. */
DECODER __u64 coreclr_module_slot(struct target *target, const struct coreclr_layout *layout,
                                  __u64 table)
{
    __u64 canonical = coreclr_follow(target, table + layout->MethodTable.EEClassOrCanonMT);
    __u16 flags2, virtuals;

    if (canonical & TYPE_POINTS_TO_CANONICAL)
        table = canonical - TYPE_POINTS_TO_CANONICAL;
    if (PEEK(target, table + layout->MethodTable.MTFlags2, flags2) ||
        PEEK(target, table + layout->MethodTable.NumVirtuals, virtuals))
        return 0;
    if (!(flags2 & TYPE_HAS_MODULE_OVERRIDE))
        return table + layout->MethodTable.Module;

    __u64 before = __builtin_popcount(flags2 & TYPE_OPTIONAL_SLOTS);
    __u64 offset = layout->MethodTable.PerInstInfo + before * sizeof(__u64);

    /* Slots that do not fit in the table itself come after its vtable. */
    if (offset >= layout->MethodTable.size)
        offset += (virtuals + SLOTS_PER_VTABLE_CHUNK - 1U) / SLOTS_PER_VTABLE_CHUNK * sizeof(__u64);
    return table + offset;
}

/* Returns where the handles of its children are. */
DECODER __u64 coreclr_read_type(struct target *target, const struct coreclr_layout *layout,
                                __u64 handle, struct coreclr_type *type)
{
    __u64 slot = handle + layout->MethodTable.Module;
    __u32 flags, flags2, size;
    __u16 dictionaries;

    *type = (struct coreclr_type){.handle = handle};
    if (handle & HANDLE_IS_TYPE_DESC) {
        __u8 element;

        if (PEEK(target, handle - HANDLE_IS_TYPE_DESC, element))
            return 0;
        *type = (struct coreclr_type){handle, .number = element, .shape = SHAPE_OTHER, .count = 1};
        return handle - HANDLE_IS_TYPE_DESC + layout->ParamTypeDesc.TypeArg;
    }
    if (PEEK(target, handle + layout->MethodTable.MTFlags, flags) ||
        PEEK(target, handle + layout->MethodTable.MTFlags2, flags2) ||
        PEEK(target, handle + layout->MethodTable.BaseSize, size))
        return 0;
    if ((flags & TYPE_CATEGORY) == TYPE_CATEGORY_ARRAY) {
        type->shape = flags & TYPE_IS_VECTOR ? SHAPE_VECTOR : SHAPE_ARRAY;
        type->number = (size - ARRAY_BASE_SIZE) / (2 * sizeof(__u32));
        type->count = 1;
        return handle + layout->MethodTable.PerInstInfo;
    }

    bool generic = !(flags & TYPE_HAS_COMPONENT_SIZE) && flags & TYPE_GENERICS;

    type->number = flags2 >> 8;
    if (layout->version == 8) {
        type->number =
            flags2 >> 16 == 0xffff ? 0 : flags2 >> 16; /* an overflow is kept elsewhere */
        slot = generic ? coreclr_module_slot(target, layout, handle) : slot;
    }
    type->module = coreclr_identify(target, layout, coreclr_follow(target, slot));
    type->shape = type->module.serial ? SHAPE_CLASS : SHAPE_UNKNOWN;
    if (!generic)
        return 0;

    /* The last dictionary is the type's own, and begins with its arguments. */
    __u64 all = coreclr_follow(target, handle + layout->MethodTable.PerInstInfo);
    __u64 info = all - layout->GenericsDictInfo.size;

    if (PEEK(target, info + layout->GenericsDictInfo.NumDicts, dictionaries) ||
        PEEK(target, info + layout->GenericsDictInfo.NumTypeArgs, type->count)) {
        *type = (struct coreclr_type){.handle = handle};
        return 0;
    }
    return coreclr_follow(target, all + (dictionaries - 1UL) * sizeof(__u64));
}

/* NULL if there is no room. */
DECODER struct coreclr_type *coreclr_add_type(struct target *target,
                                              const struct coreclr_layout *layout,
                                              struct coreclr_method *method, __u64 handle)
{
    __u64 index = method->head.type_count;

    PIN(index);
    if (index >= CORECLR_TYPES_MAX)
        return NULL;
    method->head.type_count++;
    method->children[index] = coreclr_read_type(target, layout, handle, &method->types[index]);
    return &method->types[index];
}

/*
 * One step of a breadth-first walk, which needs at most twice CORECLR_TYPES_MAX. False at its end.
 */
DECODER bool coreclr_step_types(struct target *target, const struct coreclr_layout *layout,
                                struct coreclr_method *method)
{
    __u64 index = method->parent;

    PIN(index);
    if (index >= CORECLR_TYPES_MAX || index >= method->head.type_count)
        return false;

    struct coreclr_type *parent = &method->types[index];

    if (method->child >= parent->count) {
        method->parent++;
        method->child = 0;
        return true;
    }
    if (method->head.type_count >= CORECLR_TYPES_MAX)
        return false;
    if (method->child == 0)
        parent->first = method->head.type_count;
    return coreclr_add_type(
        target, layout, method,
        coreclr_follow(target, method->children[index] + method->child++ * sizeof(__u64)));
}

/*
 * Takes the type handle at one place in a dynamic method's signature. Parsing is left to the
 * daemon: a byte that only looks like a handle's prefix adds a type that is never used.
 */
DECODER void coreclr_scan_signature(struct target *target, const struct coreclr_layout *layout,
                                    struct coreclr_method *method, __u64 at)
{
    __u64 handle;

    PIN(at);
    if (at >= CORECLR_TEXT_MAX - 2 - sizeof(handle))
        return;
    if (method->signature[at] == CORECLR_ELEMENT_INTERNAL)
        __builtin_memcpy(&handle, &method->signature[at + 1], sizeof(handle));
    else if (method->signature[at] == CORECLR_ELEMENT_INTERNAL_MODIFIER)
        __builtin_memcpy(&handle, &method->signature[at + 2], sizeof(handle));
    else
        return;
    coreclr_add_type(target, layout, method, handle);
}

/*
 * Reads only the method's own type. coreclr_step_types() and coreclr_scan_signature() add the rest.
 */
DECODER int coreclr_read_method(struct target *target, const struct coreclr_layout *layout,
                                __u64 desc, struct coreclr_method *method)
{
    struct coreclr_method_head *head = &method->head;
    __u16 range;
    __u8 index;

    *head = (struct coreclr_method_head){.desc = desc};
    method->parent = method->child = 0;
    if (PEEK(target, desc + layout->MethodDesc.Flags3AndTokenRemainder, head->flags3) ||
        PEEK(target, desc + layout->MethodDesc.Flags, head->flags) ||
        PEEK(target, desc + layout->MethodDesc.ChunkIndex, index))
        return -1;

    __u64 chunk = desc - layout->MethodDescChunk.size - (__u64)index * METHOD_ALIGNMENT;

    if (PEEK(target, chunk + layout->MethodDescChunk.FlagsAndTokenRange, range))
        return -1;
    head->row = (range & TOKEN_REMAINDER_MASK) << TOKEN_REMAINDER_BITS |
                (head->flags3 & TOKEN_REMAINDER_MASK);
    coreclr_add_type(target, layout, method,
                     coreclr_follow(target, chunk + layout->MethodDescChunk.MethodTable));
    if (!coreclr_is_dynamic(head))
        return 0;

    __u64 name = coreclr_follow(target, desc + layout->DynamicMethodDesc.MethodName);
    __u64 signature = coreclr_follow(target, desc + layout->StoredSigMethodDesc.Sig);
    __u64 size = (__u32)coreclr_follow(target, desc + layout->StoredSigMethodDesc.cSig);
    int length = peek_string(target, name, method->name, sizeof(method->name));

    if (length < 0)
        head->unread_name = name;
    else
        head->name_size = length;
    PIN(size);
    if (size < CORECLR_TEXT_MAX && peek(target, signature, method->signature, size) == 0)
        head->signature_size = size;
    return 0;
}

/*
 * Decodes the number at nibble `*at` of a word, and moves `*at` past it. Each nibble has three bits
 * of the number, highest first, and a fourth that says whether more follow.
 */
DECODER __u64 coreclr_nibbles(__u64 word, __u64 *at)
{
    const __u64 ones = 0x1111111111111111;
    __u64 stops = ~word >> 3 & ones & ~0ULL << (*at * 4 & 63), value = 0;
    __u64 last = ((stops - 1) & ~stops & ones) * ones >> 60; /* BPF cannot count zeros */

    /* Without branches, each of which would double the verifier's work. */
#pragma GCC unroll 6
    for (__u64 i = 0; i < 6; i++)
        value |= (word >> ((last - i) * 4 & 63) & 7 & ((__s64)(*at + i - last - 1) >> 63)) << 3 * i;
    *at = last + 1;
    return value;
}

/*
 * Debug information begins with the sizes of the bounds and of the variables. Returns the first,
 * and how many bytes the two take.
 */
DECODER __u64 coreclr_bounds_size(__u64 word, __u64 *ret_skip)
{
    __u64 at = 0, size = coreclr_nibbles(word, &at);

    coreclr_nibbles(word, &at);
    *ret_skip = (at + 1) / 2;
    return size;
}

/* The header that precedes code from the JIT. */
DECODER __u64 coreclr_code_header(struct target *target, __u64 start)
{
    return coreclr_follow(target, start - sizeof(__u64));
}

/* The address of a method's first code. Its slot follows the MethodDesc and its optional parts. */
DECODER __u64 coreclr_first_code(struct target *target, const struct coreclr_layout *layout,
                                 __u64 desc, __u16 flags)
{
    __u16 kind = flags & METHOD_CLASSIFICATION;
    __u64 slot = desc + (kind == METHOD_INSTANTIATED ? layout->InstantiatedMethodDesc.size
                         : kind == METHOD_DYNAMIC    ? layout->DynamicMethodDesc.size
                                                     : layout->MethodDesc.size);

    slot += flags & METHOD_HAS_NON_VTABLE_SLOT ? sizeof(__u64) : 0;
    slot += flags & METHOD_HAS_IMPL ? 2 * sizeof(__u64) : 0;
    return coreclr_follow(target, slot);
}

DECODER void coreclr_read_bounds(struct target *target, const struct coreclr_layout *layout,
                                 struct coreclr_method *method)
{
    __u64 header = coreclr_code_header(target, method->head.start), skip;
    __u64 at = coreclr_follow(target, header + layout->RealCodeHeader.DebugInfo);
    __u8 flags;

    if (PEEK(target, at++, flags))
        return;
    if (flags & DEBUG_INFO_HAS_PATCHPOINTS)
        at += layout->PatchpointInfo.size +
              sizeof(__u32) *
                  (__u32)coreclr_follow(target, at + layout->PatchpointInfo.m_numberOfLocals);
    if (flags & DEBUG_INFO_HAS_RICH)
        at += sizeof(__u32) + (__u32)coreclr_follow(target, at);

    __u64 size = coreclr_bounds_size(coreclr_follow(target, at), &skip);

    PIN(size);
    if (size < CORECLR_BOUNDS_MAX && peek(target, at + skip, method->bounds, size) == 0)
        method->head.bounds_size = size;
}

DECODER enum coreclr_tier coreclr_tier_of_node(struct target *target,
                                               const struct coreclr_layout *layout, __u64 node)
{
    __u32 tier;

    return PEEK(target, node + layout->NativeCodeVersionNode.m_optTier, tier) ||
                   tier > TIER_1_INSTRUMENTED
               ? TIER_UNKNOWN
               : tier;
}
