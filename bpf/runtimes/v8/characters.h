/* The characters of a V8 string, which may be scattered over a tree of other strings. */
#pragma once

#include "bpf/runtimes/v8/object.h"

#define V8_STRING_DEPTH 128 /* a power of two */
#define V8_STRING_STEPS 1024
#define V8_REGULAR_OBJECT_MAX (V8_PAGE_SIZE / 2)

/* Bits of a string's instance type. The layout is refused unless V8 publishes the same. */
enum v8_string_type {
    V8_SEQUENTIAL = 0,
    V8_CONS = 1,
    V8_EXTERNAL = 2,
    V8_SLICED = 3,
    V8_THIN = 5,
    V8_REPRESENTATION_MASK = 7,
    V8_ONE_BYTE = 8,
    V8_UNCACHED = 16,
    V8_FIRST_NONSTRING_TYPE = 128,
};

/* Characters that are next to each other in memory: Latin-1, or UTF-16 if `wide`. */
struct v8_run {
    __u64 address;
    __u32 count;
    __u16 wide;
    __u16 fixed; /* they are outside the heap, or in a large object: no collection moves them */
};

struct v8_substring {
    __u64 string;
    __u32 from, count;
};

/* What is left to read, last first. */
struct v8_string_walk {
    __u32 depth;
    struct v8_substring stack[V8_STRING_DEPTH];
};

/* Negative if it is no string. */
DECODER __s32 v8_string_length(struct target *target, const struct v8_layout *layout, __u64 string)
{
    __s32 length;

    if ((__u32)v8_type(target, layout, string) >= V8_FIRST_NONSTRING_TYPE ||
        V8_PEEK(target, string, layout->String.length, length))
        return -1;
    return length;
}

DECODER int v8_string_push(struct v8_string_walk *walk, __u64 string, __u32 from, __u32 count)
{
    __u64 depth = walk->depth;

    if (!count)
        return 0;
    PIN(depth);
    if (depth >= V8_STRING_DEPTH)
        return -1;
    walk->stack[depth] = (struct v8_substring){string, from, count};
    walk->depth = depth + 1;
    return 0;
}

DECODER int v8_string_push_halves(struct target *target, const struct v8_layout *layout,
                                  struct v8_string_walk *walk, const struct v8_substring *cons)
{
    __u64 first = v8_field(target, cons->string, layout->String.first);
    __u64 second = v8_field(target, cons->string, layout->String.second);
    __u32 split;

    if (V8_PEEK(target, first, layout->String.length, split))
        return -1;
    if (cons->from >= split)
        return v8_string_push(walk, second, cons->from - split, cons->count);

    __u32 head = split - cons->from < cons->count ? split - cons->from : cons->count;

    return v8_string_push(walk, second, 0, cons->count - head)
               ?: v8_string_push(walk, first, cons->from, head);
}

/* Deals with the top of the stack. `run->count` is 0 if that yields no characters yet. */
DECODER int v8_string_step(struct target *target, const struct v8_layout *layout,
                           struct v8_string_walk *walk, struct v8_run *run)
{
    struct v8_substring top = walk->stack[--walk->depth % V8_STRING_DEPTH];
    __u32 type = v8_type(target, layout, top.string), length;
    __u64 chars;

    run->count = 0;
    if (type >= V8_FIRST_NONSTRING_TYPE ||
        V8_PEEK(target, top.string, layout->String.length, length) ||
        (__u64)top.from + top.count > length)
        return -1;
    switch (type & V8_REPRESENTATION_MASK) {
    case V8_CONS:
        return v8_string_push_halves(target, layout, walk, &top);
    case V8_SLICED:
        top.from += v8_smi(v8_field(target, top.string, layout->String.offset));
        return v8_string_push(walk, v8_field(target, top.string, layout->String.parent), top.from,
                              top.count);
    case V8_THIN:
        return v8_string_push(walk, v8_field(target, top.string, layout->String.actual), top.from,
                              top.count);
    case V8_SEQUENTIAL:
        chars = top.string - V8_HEAP_OBJECT_TAG + layout->String.chars;
        break;
    case V8_EXTERNAL:
        /* A string with no room for the pointer has it cached behind its resource's vtable. */
        chars =
            type & V8_UNCACHED
                ? v8_word(target, v8_field(target, top.string, layout->String.resource) + V8_WORD)
                : v8_field(target, top.string, layout->String.resource_data);
        break;
    default:
        return -1;
    }
    run->wide = !(type & V8_ONE_BYTE);
    run->address = chars + ((__u64)top.from << run->wide);
    run->count = top.count;
    run->fixed = (type & V8_REPRESENTATION_MASK) == V8_EXTERNAL ||
                 (__u64)length << run->wide > V8_REGULAR_OBJECT_MAX;
    return chars ? 0 : -1;
}
