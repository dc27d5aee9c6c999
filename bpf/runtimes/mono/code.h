/*
 * Copies one piece of code and its name into the caller's struct, in BPF and in the daemon. Types
 * nest and BPF cannot recurse, so what remains to be spelled is kept on a stack, last part first.
 */
#pragma once

#include "bpf/runtimes/mono/guide.h"
#include "bpf/runtimes/mono/structs.h"
#include "bpf/runtimes/peek.h"

#define MONO_RULES_MAX 512
#define MONO_DATA_MAX 24576
#define MONO_STRING_STEP 256
#define MONO_PARTS_MAX 256 /* a power of two */
#define MONO_STEPS_MAX 32768

enum mono_site {
    MONO_ADDED,
    MONO_REMOVED,
    MONO_DOMAIN_FREED,
    MONO_TRANSFORMING = SITE_DETAIL,
    MONO_TRANSFORMED,
};

struct mono_layout {
    __u64 appdomains_list, appdomain_list_size, cached_info; /* at link time */
    __u64 loop_start, loop_size; /* of the interpreter's function; 0 if its frames are not named */
    __u8 loop_register;          /* that holds its InterpFrame, or else its place in the bytecode */
    __u8 frames_on_stack;        /* 6.8; later ones keep them on the heap */
    __u8 has_arch_eh_info; /* its compiled methods have that; or else they all have unwind rules */
    struct mono_guide guide; /* for those, at link time; zero if they cannot be found */
};

enum mono_kind {
    MONO_COMPILED,
    MONO_INTERPRETED,
    MONO_TRAMPOLINE,
    MONO_METHOD_TRAMPOLINE, /* that stands in for `method` */
    MONO_KINDS,
};

/* An event holds this struct up to the used part of `data`. The rest is scratch space. */
struct mono_code {
    __u64 source; /* the MonoJitInfo or InterpMethod */
    __u64 domain, method, start;
    __u32 size, domain_id;
    __u32 rules_size, data_size;
    __u8 kind, wrapper_type, named;
    /* Unwind rules, then the name. In that a NUL and an element type stand for a keyword. */
    char data[MONO_DATA_MAX + MONO_STRING_STEP];

    __u32 depth, failed;
    struct mono_part {
        __u64 value;
        __u32 count, what;
    } parts[MONO_PARTS_MAX];
};

#define MONO_CODE_HEAD __builtin_offsetof(struct mono_code, data)

enum mono_what {
    MONO_CHARACTERS, /* `count` of them, in `value` */
    MONO_STRING,     /* followed by the character in `count`, unless one of them is empty */
    MONO_NUMBER,
    MONO_COMMAS,
    MONO_CLASS,
    MONO_TYPE,
    MONO_INSTANCE,
    MONO_ARGUMENTS, /* `count` pointers to types */
    MONO_PARAMETERS,
};

struct mono_reader {
    struct target *target;
    struct mono_code *code;
};

DECODER void mono_push(struct mono_code *code, enum mono_what what, __u64 value, __u32 count)
{
    __u32 depth = code->depth++;

    code->failed |= depth / MONO_PARTS_MAX;
    code->parts[depth % MONO_PARTS_MAX] = (struct mono_part){value, count, what};
}

/* One or two characters. */
#define MONO_PUSH_TEXT(code, text) \
    mono_push(code, MONO_CHARACTERS, (text)[0] | (text)[1] << 8, sizeof(text) - 1)
#define MONO_PUSH_TYPE_OF(code, klass) \
    mono_push(code, MONO_TYPE, MONO_FIELD(klass, MonoClass, byval_arg), 0)

DECODER int mono_expand_type(struct target *target, struct mono_code *code, __u64 address)
{
    struct MonoGenericClass generic;
    struct MonoGenericParam parameter;
    struct MonoArrayType array;
    struct MonoType type;

    if (PEEK(target, address, type))
        return -1;
    if (type.byref)
        MONO_PUSH_TEXT(code, "&");
    switch (type.type) {
    case MONO_TYPE_PTR:
        MONO_PUSH_TEXT(code, "*");
        mono_push(code, MONO_TYPE, type.data, 0);
        return 0;
    case MONO_TYPE_VALUETYPE:
    case MONO_TYPE_CLASS:
        mono_push(code, MONO_CLASS, type.data, 0);
        return 0;
    case MONO_TYPE_SZARRAY:
        MONO_PUSH_TEXT(code, "[]");
        MONO_PUSH_TYPE_OF(code, type.data);
        return 0;
    case MONO_TYPE_ARRAY:
        if (PEEK(target, type.data, array))
            return -1;
        MONO_PUSH_TEXT(code, "]");
        mono_push(code, MONO_COMMAS, 0, array.rank);
        MONO_PUSH_TEXT(code, "[");
        MONO_PUSH_TYPE_OF(code, array.eklass);
        return 0;
    case MONO_TYPE_GENERICINST:
        if (PEEK(target, type.data, generic))
            return -1;
        mono_push(code, MONO_INSTANCE, generic.class_inst, 0);
        MONO_PUSH_TYPE_OF(code, generic.container_class);
        return 0;
    case MONO_TYPE_VAR:
    case MONO_TYPE_MVAR:
        if (PEEK(target, type.data, parameter))
            return -1;
        if (parameter.name) {
            mono_push(code, MONO_STRING, parameter.name, 0);
            return 0;
        }
        mono_push(code, MONO_NUMBER, parameter.num, 0);
        break;
    }
    mono_push(code, MONO_CHARACTERS, type.type << 8, 2);
    return 0;
}

DECODER int mono_expand_class(struct target *target, struct mono_code *code, __u64 klass)
{
    __u64 outer, name, space;

    if (PEEK(target, MONO_FIELD(klass, MonoClass, nested_in), outer) ||
        PEEK(target, MONO_FIELD(klass, MonoClass, name), name) ||
        PEEK(target, MONO_FIELD(klass, MonoClass, name_space), space))
        return -1;
    mono_push(code, MONO_STRING, name, 0);
    mono_push(code, MONO_STRING, space, '.');
    if (outer) {
        MONO_PUSH_TEXT(code, "/");
        mono_push(code, MONO_CLASS, outer, 0);
    }
    return 0;
}

/* `out` has room for MONO_STRING_STEP bytes. Returns how many it wrote, or a negative number. */
DECODER int mono_spell_part(struct target *target, struct mono_code *code, struct mono_part part,
                            char *out)
{
    struct MonoGenericInst instance;
    __u64 type;
    int length;

    switch (part.what) {
    case MONO_CHARACTERS:
        out[0] = (char)part.value;
        out[1] = (char)(part.value >> 8);
        return (int)part.count;
    case MONO_STRING:
        length = peek_string(target, part.value, out, MONO_STRING_STEP);
        /* The next step starts on this one's last byte, so that it is never empty. */
        if (length == MONO_STRING_STEP - 1)
            mono_push(code, MONO_STRING, part.value + --length, part.count);
        else if (length > 0 && part.count)
            mono_push(code, MONO_CHARACTERS, part.count, 1);
        return length;
    case MONO_NUMBER:
        mono_push(code, MONO_CHARACTERS, '0' + part.value % 10, 1);
        if (part.value >= 10)
            mono_push(code, MONO_NUMBER, part.value / 10, 0);
        return 0;
    case MONO_COMMAS:
        if (part.count <= 1)
            return 0;
        mono_push(code, MONO_COMMAS, 0, part.count - 1);
        out[0] = ',';
        return 1;
    case MONO_CLASS:
        return mono_expand_class(target, code, part.value);
    case MONO_TYPE:
        return mono_expand_type(target, code, part.value);
    case MONO_INSTANCE:
        if (PEEK(target, part.value, instance))
            return -1;
        MONO_PUSH_TEXT(code, ">");
        mono_push(code, MONO_ARGUMENTS, MONO_FIELD(part.value, MonoGenericInst, type_argv),
                  instance.type_argc);
        out[0] = '<';
        return 1;
    default:
        if (!part.count)
            return 0;
        if (PEEK(target, part.value, type))
            return -1;
        if (part.count > 1) {
            mono_push(code, part.what, part.value + sizeof(type), part.count - 1);
            mono_push(code, MONO_CHARACTERS, ',' | ' ' << 8, part.what == MONO_ARGUMENTS ? 2 : 1);
        }
        mono_push(code, MONO_TYPE, type, 0);
        return 0;
    }
}

static inline long mono_spell_step(__u64 turn, struct mono_reader *reader)
{
    struct mono_code *code = reader->code;
    __u64 size = code->data_size;

    PIN(size);
    if (!code->depth || code->failed || size > MONO_DATA_MAX)
        return 1;

    struct mono_part part = code->parts[--code->depth % MONO_PARTS_MAX];
    int length = mono_spell_part(reader->target, code, part, code->data + size);

    if (length < 0)
        code->failed = 1;
    else
        code->data_size += length;
    return 0;
}

/* As mono_method_full_name() has it, less the wrapper's prefix. */
DECODER int mono_expand_method(struct target *target, struct mono_code *code)
{
    struct MonoMethodSignature signature;
    struct MonoMethod method;
    __u64 instance = 0;

    if (PEEK(target, code->method, method) || PEEK(target, method.signature, signature) ||
        (method.is_inflated &&
         PEEK(target, MONO_FIELD(code->method, MonoMethodInflated, method_inst), instance)))
        return -1;
    code->wrapper_type = method.wrapper_type;
    MONO_PUSH_TEXT(code, ")");
    mono_push(code, MONO_PARAMETERS, MONO_FIELD(method.signature, MonoMethodSignature, params),
              signature.param_count);
    MONO_PUSH_TEXT(code, " (");
    if (instance)
        mono_push(code, MONO_INSTANCE, instance, 0);
    mono_push(code, MONO_STRING, method.name, 0);
    MONO_PUSH_TEXT(code, ":");
    MONO_PUSH_TYPE_OF(code, method.klass);
    return 0;
}

/* Call it after mono_read_compiled() or mono_read_interpreted(). It sets code->named. */
DECODER void mono_read_name(struct target *target, struct mono_code *code)
{
    struct mono_reader reader = {target, code};
    struct MonoTrampInfo trampoline = {};

    code->depth = code->failed = 0;
    if (code->kind == MONO_TRAMPOLINE ? PEEK(target, code->method, trampoline)
                                      : mono_expand_method(target, code))
        return;
    if (trampoline.name)
        mono_push(code, MONO_STRING, trampoline.name, 0);
#ifdef __bpf__
    bpf_loop(MONO_STEPS_MAX, mono_spell_step, &reader, 0);
#else
    for (__u32 turn = 0; turn < MONO_STEPS_MAX && !mono_spell_step(turn, &reader);)
        turn++;
#endif
    code->named = !code->depth && !code->failed;
}

DECODER void mono_begin(struct target *target, struct mono_code *code, __u64 domain, __u64 source)
{
    __builtin_memset(code, 0, MONO_CODE_HEAD);
    code->source = source;
    code->domain = domain;
    PEEK(target, MONO_FIELD(domain, MonoDomain, domain_id), code->domain_id);
}

DECODER void mono_read_rules(struct target *target, struct mono_code *code, __u64 cache,
                             __u32 index)
{
    struct MonoUnwindInfo head;
    __u64 table, rules;

    if (PEEK(target, cache, table) || PEEK(target, table + index * sizeof(rules), rules) ||
        PEEK(target, rules, head))
        return;

    __u64 size = head.len;

    PIN(size);
    if (size <= MONO_RULES_MAX &&
        peek(target, MONO_FIELD(rules, MonoUnwindInfo, info), code->data, size) == 0)
        code->data_size = code->rules_size = size;
}

/* These return 1, 0 where there is nothing to list, or a negative number. */
DECODER int mono_read_compiled(struct target *target, const struct mono_layout *layout, __u64 bias,
                               __u64 domain, __u64 address, struct mono_code *code)
{
    struct MonoJitInfo info;

    if (PEEK(target, address, info))
        return -1;
    if (!info.method || info.from_aot)
        return 0;
    mono_begin(target, code, domain, address);
    code->method = info.method;
    code->start = info.code_start;
    code->size = info.code_size;
    /* A trampoline that stands in for a method lacks what all compiled code has. */
    if (info.is_trampoline)
        code->kind = MONO_TRAMPOLINE;
    else if (!info.from_llvm &&
             !(layout->has_arch_eh_info ? info.has_arch_eh_info : info.unwind_info))
        code->kind = MONO_METHOD_TRAMPOLINE;
    if (layout->cached_info && (code->kind != MONO_METHOD_TRAMPOLINE || info.unwind_info))
        mono_read_rules(target, code, bias + layout->cached_info, info.unwind_info);
    return 1;
}

/*
 * An interpreted method has no machine code, so its range is what a sample points to while it runs:
 * its InterpMethod in 6.8, and its bytecode later.
 */
DECODER int mono_read_interpreted(struct target *target, const struct mono_layout *layout,
                                  __u64 address, struct mono_code *code)
{
    struct MonoJitInfo info;
    __u64 jinfo, domain;

    if (PEEK(target, MONO_FIELD(address, InterpMethod, jinfo), jinfo))
        return -1;
    if (!jinfo)
        return 0; /* only referred to so far, or its transformation failed */
    if (PEEK(target, jinfo, info) ||
        PEEK(target, MONO_FIELD(address, InterpMethod, domain), domain))
        return -1;
    mono_begin(target, code, domain, address);
    code->kind = MONO_INTERPRETED;
    code->method = info.method;
    code->start = layout->frames_on_stack ? address : info.code_start;
    code->size = layout->frames_on_stack ? 1 : info.code_size;
    return 1;
}
