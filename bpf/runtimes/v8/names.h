/*
 * The names of a function or a regexp, copied out of the heap. A probe has to copy them at once:
 * the next collection may move them.
 */
#pragma once

#include "bpf/runtimes/v8/characters.h"

#define V8_TEXT_CHARS_MAX 4096 /* a longer string loses its middle */
#define V8_TEXT_SIZE (3ULL * 2 * (V8_TEXT_CHARS_MAX + V8_STRING_STEPS))
#define V8_SAMPLE_WORDS 8
#define V8_SOURCE_STEPS 3 /* through a slice and a flattened cons */

/* ScopeInfo's flags. */
#define V8_SCOPE_TYPE_MASK 0xf
#define V8_SCOPE_HAS_SAVED_CLASS_VARIABLE (1 << 10)
#define V8_SCOPE_FUNCTION_VARIABLE_MASK (3 << 12)
#define V8_SCOPE_HAS_INFERRED_FUNCTION_NAME (1 << 14)
#define V8_SCOPE_INLINED_NAMES_LIMIT 75 /* this many names go into a table of their own */

/*
 * A copied string, a text, is a series of 16-bit marks. V8_TEXT_MARK() is followed by that many
 * characters, V8_TEXT_CUT stands for a part that was left out, and V8_TEXT_END ends it.
 */
#define V8_TEXT_END 0
#define V8_TEXT_CUT 1
#define V8_TEXT_MARK(count, wide) ((count) << 1 | (wide))

struct v8_script {
    __u64 object;
    __u32 id, length;
    __s32 line_offset, column_offset;
};

/* Where a function is in its script. Unlike its addresses, this never changes. */
struct v8_place {
    __u32 script_id, script_length;
    __s32 start, end;
};

struct v8_names {
    struct v8_code code;
    __u64 isolate; /* 0 in a rundown */
    __u64 shared;
    struct v8_script script;
    struct v8_place place; /* zero if it could not be read */
    __u32 regexp_flags;
    __u32 complete; /* the names could be read */
    __u32 has_prefix;
    struct v8_run source; /* the script's whole source, if it cannot move; otherwise zero */
    __u64 sample[V8_SAMPLE_WORDS]; /* its bytes before the function, to recognise it later */
    __u32 size;
    /* A pattern; or a function's name, its script's, and with `has_prefix` the source before it. */
    __u8 text[V8_TEXT_SIZE];
};

/*
 * The names, and the scratch space for copying them. In BPF this is the event's buffer: the
 * verifier does not track values that are kept there, which spares it from checking each turn of
 * the loop.
 */
struct v8_copy {
    struct v8_names names;
    __u8 overrun[2 * V8_TEXT_CHARS_MAX + 2]; /* unused; it proves to the verifier that writes fit */
    __u32 failed;
    struct v8_string_walk walk;
};

struct v8_copier {
    struct target *target;
    const struct v8_layout *layout;
    struct v8_copy *copy;
};

static inline __u64 v8_names_size(const struct v8_names *names)
{
    return __builtin_offsetof(struct v8_names, text) + names->size;
}

DECODER int v8_append(struct target *target, struct v8_copy *copy, __u16 mark, __u64 address,
                      __u64 size)
{
    __u64 at = copy->names.size;

    PIN(at);
    PIN(size);
    if (at >= V8_TEXT_SIZE || size > 2ULL * V8_TEXT_CHARS_MAX)
        return -1;

    __u8 *out = (__u8 *)copy + __builtin_offsetof(struct v8_copy, names.text) + at;

    __builtin_memcpy(out, &mark, sizeof(mark));
    copy->names.size = at + sizeof(mark) + size;
    return copy->names.size > V8_TEXT_SIZE || peek(target, address, out + sizeof(mark), size) ? -1
                                                                                              : 0;
}

/* Returns 1 to end the loop. */
static inline long v8_copy_step(__u32 turn, struct v8_copier *copier)
{
    struct v8_copy *copy = copier->copy;
    struct v8_run run;

    if (!copy->walk.depth || copy->failed)
        return 1;
    if (v8_string_step(copier->target, copier->layout, &copy->walk, &run) ||
        (run.count && v8_append(copier->target, copy, V8_TEXT_MARK(run.count, run.wide),
                                run.address, (__u64)run.count << run.wide)))
        copy->failed = 1;
    return 0;
}

DECODER int v8_copy_substring(struct v8_copier *copier, __u64 string, __u32 from, __u32 count,
                              __u16 closing_mark)
{
    struct v8_copy *copy = copier->copy;

    copy->walk.depth = copy->failed = 0;
    v8_string_push(&copy->walk, string, from, count);
#ifdef __bpf__
    bpf_loop(V8_STRING_STEPS, v8_copy_step, copier, 0);
#else
    for (__u32 turn = 0; turn < V8_STRING_STEPS && !v8_copy_step(turn, copier);)
        turn++;
#endif
    return copy->failed || copy->walk.depth ? -1
                                            : v8_append(copier->target, copy, closing_mark, 0, 0);
}

/* Appends a text. V8 has Smis and `undefined` where there is no name: those become empty texts. */
DECODER int v8_copy_text(struct v8_copier *copier, __u64 string)
{
    __s32 length = v8_string_length(copier->target, copier->layout, string), from = 0;

    if (length < 0) {
        if (v8_is_object(string) &&
            v8_type(copier->target, copier->layout, string) < V8_FIRST_NONSTRING_TYPE)
            return -1;
        length = 0;
    }
    if (length > V8_TEXT_CHARS_MAX) {
        if (v8_copy_substring(copier, string, 0, V8_TEXT_CHARS_MAX / 2, V8_TEXT_CUT))
            return -1;
        from = length - V8_TEXT_CHARS_MAX / 2;
    }
    return v8_copy_substring(copier, string, from, length - from, V8_TEXT_END);
}

DECODER int v8_read_script(struct target *target, const struct v8_layout *layout, __u64 object,
                           struct v8_script *script)
{
    __u64 id, source, line, column;

    if (v8_type(target, layout, object) != layout->type.Script ||
        V8_PEEK(target, object, layout->Script.id, id) ||
        V8_PEEK(target, object, layout->Script.source, source) ||
        V8_PEEK(target, object, layout->Script.line_offset, line) ||
        V8_PEEK(target, object, layout->Script.column_offset, column))
        return -1;
    *script = (struct v8_script){object, v8_smi(id), v8_string_length(target, layout, source),
                                 v8_smi(line), v8_smi(column)};
    return 0;
}

/* Finds a compiled function's name, or failing that the one that V8 inferred, and its position. */
DECODER int v8_read_scope(struct target *target, const struct v8_layout *layout, __u64 scope,
                          struct v8_place *place, __u64 *ret_name)
{
    __u64 at = layout->ScopeInfo.variable_part, name = 0, locals;
    __u32 flags;
    struct {
        __u64 start, end;
    } position;

    if (v8_type(target, layout, scope) != layout->type.ScopeInfo ||
        V8_PEEK(target, scope, layout->release.ScopeInfo_flags, flags) ||
        V8_PEEK(target, scope, layout->ScopeInfo.context_local_count, locals))
        return -1;
    locals >>= V8_SMI_SHIFT;
    if ((flags & V8_SCOPE_TYPE_MASK) == layout->release.module_scope)
        at += V8_WORD;
    at += V8_WORD * (locals + (locals < V8_SCOPE_INLINED_NAMES_LIMIT ? locals : 1));
    if (flags & V8_SCOPE_HAS_SAVED_CLASS_VARIABLE)
        at += V8_WORD;
    if (flags & V8_SCOPE_FUNCTION_VARIABLE_MASK) {
        if (V8_PEEK(target, scope, at, name))
            return -1;
        at += 2ULL * V8_WORD; /* the name and its slot */
    }
    if (flags & V8_SCOPE_HAS_INFERRED_FUNCTION_NAME) {
        if ((!name || v8_string_length(target, layout, name) == 0) &&
            V8_PEEK(target, scope, at, name))
            return -1;
        at += V8_WORD;
    }
    if (V8_PEEK(target, scope, layout->release.ScopeInfo_position_info ?: at, position) ||
        (__u32)position.start || (__u32)position.end)
        return -1;
    place->start = v8_smi(position.start);
    place->end = v8_smi(position.end);
    *ret_name = name;
    return 0;
}

/* Fills in all but the code and the isolate. `names.complete` tells the outcome. */
DECODER void v8_copy_function(struct v8_copier *copier, __u64 info, __u64 script)
{
    const struct v8_layout *layout = copier->layout;
    struct v8_names *names = &copier->copy->names;
    struct target *target = copier->target;
    __u64 scope = v8_field(target, info, layout->SharedFunctionInfo.name_or_scope_info), name;
    __u64 script_name;

    names->shared = info;
    names->place = (struct v8_place){};
    names->source = (struct v8_run){};
    names->size = names->complete = names->has_prefix = 0;
    if (v8_type(target, layout, info) != layout->type.SharedFunctionInfo ||
        v8_read_script(target, layout, script, &names->script) ||
        V8_PEEK(target, script, layout->Script.name, script_name) ||
        v8_read_scope(target, layout, scope, &names->place, &name))
        return;
    names->place.script_id = names->script.id;
    names->place.script_length = names->script.length;
    names->complete = !v8_copy_text(copier, name) && !v8_copy_text(copier, script_name);
    if (!names->complete)
        names->size = 0;
}

static inline __u64 v8_sample_address(const struct v8_names *names)
{
    return names->source.address + ((__u64)names->place.start << !!names->source.wide) -
           sizeof(names->sample);
}

/*
 * The daemon counts lines in the source, and by then the script may have moved or the process gone.
 * So a probe sends along the source before the function if that is short. Otherwise it sends the
 * source's address, if no collection can move it.
 */
DECODER void v8_copy_source(struct v8_copier *copier)
{
    struct v8_string_walk *walk = &copier->copy->walk;
    struct v8_names *names = &copier->copy->names;
    __u64 source = v8_field(copier->target, names->script.object, copier->layout->Script.source);
    __u32 size = names->size, position = names->place.start;
    struct v8_run *run = &names->source;

    if (position <= V8_TEXT_CHARS_MAX) {
        names->has_prefix = !v8_copy_substring(copier, source, 0, position, V8_TEXT_END);
        if (!names->has_prefix)
            names->size = size;
        return;
    }
    walk->depth = 0;
    v8_string_push(walk, source, 0, names->script.length);
    for (int i = 0; i < V8_SOURCE_STEPS && walk->depth == 1; i++)
        if (v8_string_step(copier->target, copier->layout, walk, run))
            break;
    if (!run->fixed || run->count != names->script.length ||
        PEEK(copier->target, v8_sample_address(names), names->sample))
        *run = (struct v8_run){};
}

DECODER void v8_copy_regexp(struct v8_copier *copier, __u64 pattern, __u32 flags)
{
    struct v8_names *names = &copier->copy->names;

    names->regexp_flags = flags;
    names->size = 0;
    names->complete = v8_string_length(copier->target, copier->layout, pattern) >= 0 &&
                      !v8_copy_text(copier, pattern);
    if (!names->complete)
        names->size = 0;
}
