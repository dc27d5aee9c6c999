/* Reading YJIT's blocks, and the methods that they belong to. BPF and rundown share this. */
#pragma once

#include "bpf/runtimes/peek.h"

/* The first half of each page has the methods' code, and the second their exits and stubs. */
#define YJIT_PAGE_SIZE 16384U
#define YJIT_ENTRY_SIZE_MAX 192
#define YJIT_TEXT_MAX 2048 /* for a label, and for a path */

#define RUBY_TYPE_MASK 0x1f
#define RUBY_T_STRING 0x05
#define RUBY_T_ARRAY 0x07
#define RUBY_IMEMO_MASK 0xf01f
#define RUBY_IMEMO_ISEQ 0x701a
#define RSTRING_NOEMBED 0x2000
#define RARRAY_EMBED_FLAG 0x2000

enum yjit_site {
    YJIT_BLOCK_ADDED, /* struct yjit_code */
    YJIT_ENTRY_BEGUN, /* the same, for the code by which the interpreter enters a method */
    YJIT_PAGES_FREED, /* struct yjit_pages */
};

struct rust_vec_layout {
    __u32 pointer, len, size;
};

/* Variables are at their link-time addresses, and the rest are offsets. */
struct yjit_layout {
    __u64 rb_yjit_enabled_p, frame_pointer;
    struct {
        __u64 mem_block, freed_pages, page_size, write_pos;
    } inline_cb;
    __u64 outlined_write_pos;
    __u32 region_start; /* from where `mem_block` points */
    struct {
        __u32 iseq, start_addr, end_addr;
    } Block;
    struct {
        __u32 version_map, dead_blocks;
    } IseqPayload;
    struct rust_vec_layout VersionMap, VersionList;
    struct {
        __u32 location, jit_entry, jit_exception, yjit_payload;
    } body;
};

/* The heads of Ruby's own structs, which are the same in all supported versions. */
struct rb_iseq {
    __u64 flags, wrapper, body;
};

struct rb_iseq_location {
    __u64 pathobj, base_label, label;
    __s32 first_lineno, node_id;
    __s32 beg_lineno; /* code_location.beg_pos.lineno */
};

struct RString {
    __u64 flags, klass, len;
    __u64 ptr; /* or the first of the bytes themselves */
};

struct RArray {
    __u64 flags, klass;
    __u64 first_embedded, aux, ptr;
};

struct rb_execution_context {
    __u64 vm_stack, vm_stack_size, cfp;
};

struct rb_control_frame {
    __u64 pc, sp, iseq;
};

struct yjit_region {
    __u64 start;
    __u64 keeps_frame_pointer;
};

struct yjit_method {
    __u64 iseq;
    __u64 body; /* unlike the iseq, it never moves */
    __s32 line;
    __u16 label_size, path_size; /* both are 0 if either could not be read */
    char text[];                 /* the label and then the path */
};

struct yjit_code {
    struct yjit_region region;
    __u32 start, end; /* from the region's start */
    struct yjit_method method;
};

struct yjit_pages {
    __u64 start, size;
};

DECODER int yjit_read_region(struct target *target, const struct yjit_layout *layout, __u64 bias,
                             struct yjit_region *ret)
{
    __u8 frame_pointer;
    __u64 mem_block;

    if (PEEK(target, bias + layout->inline_cb.mem_block, mem_block) ||
        PEEK(target, mem_block + layout->region_start, ret->start) ||
        PEEK(target, bias + layout->frame_pointer, frame_pointer))
        return -1;
    ret->keeps_frame_pointer = frame_pointer;
    return 0;
}

/* Returns the length, which is cut to YJIT_TEXT_MAX; or 0. */
DECODER __u64 ruby_read_string(struct target *target, __u64 value, char *ret)
{
    struct RString string;

    if (PEEK(target, value, string) || (string.flags & RUBY_TYPE_MASK) != RUBY_T_STRING)
        return 0;

    __u64 size = string.len;

    PIN(size);
    if (size > YJIT_TEXT_MAX)
        size = YJIT_TEXT_MAX;
    if (!(string.flags & RSTRING_NOEMBED))
        string.ptr = value + __builtin_offsetof(struct RString, ptr);
    return peek(target, string.ptr, ret, size) ? 0 : size;
}

/* A `pathobj` is the path, or an array that begins with it. */
DECODER __u64 ruby_path_of(struct target *target, __u64 pathobj)
{
    struct RArray array;
    __u64 path;

    if (PEEK(target, pathobj, array) || (array.flags & RUBY_TYPE_MASK) != RUBY_T_ARRAY)
        return pathobj;
    if (array.flags & RARRAY_EMBED_FLAG)
        return array.first_embedded;
    return PEEK(target, array.ptr, path) ? 0 : path;
}

/* `ret` has room for both texts. Fails if that is no iseq. */
DECODER int yjit_read_method(struct target *target, const struct yjit_layout *layout, __u64 address,
                             struct yjit_method *ret)
{
    struct rb_iseq_location location;
    struct rb_iseq iseq;

    ret->iseq = address;
    ret->body = ret->line = ret->label_size = ret->path_size = 0;
    if (PEEK(target, address, iseq) || (iseq.flags & RUBY_IMEMO_MASK) != RUBY_IMEMO_ISEQ ||
        PEEK(target, iseq.body + layout->body.location, location))
        return -1;

    __u64 label_size = ruby_read_string(target, location.label, ret->text);

    PIN(label_size);
    if (label_size > YJIT_TEXT_MAX)
        return -1;

    __u64 path_size =
        ruby_read_string(target, ruby_path_of(target, location.pathobj), ret->text + label_size);

    ret->body = iseq.body;
    ret->line = location.beg_lineno;
    if (label_size && path_size) {
        ret->label_size = label_size;
        ret->path_size = path_size;
    }
    return 0;
}
