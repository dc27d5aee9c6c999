/* Reading one of LuaJIT's traces, in a build with 64-bit references. BPF and rundown share this. */
#pragma once

#include "bpf/runtimes/peek.h"

#define LUAJIT_CHUNK_NAME_MAX 1024

/* The `gct` of an object. */
#define LUAJIT_THREAD 6
#define LUAJIT_PROTO 7
#define LUAJIT_TRACE 9

enum luajit_site {
    LUAJIT_PROTECTED, /* struct luajit_trace */
    LUAJIT_UNMAPPED,  /* struct luajit_area */
};

/* For the daemon and jitsym; the probes need none of it. */
struct luajit_layout {
    __u64 interpreter_start, interpreter_size; /* at link time */
    __u32 trace;                               /* jit_State.trace, from the global_State */
};

/* The heads of LuaJIT's structs. */

struct lua_State {
    __u64 nextgc;
    __u8 marked, gct, dummy_ffid, status;
    __u64 glref;
};

struct GCtrace {
    __u64 nextgc;
    __u8 marked, gct;
    __u16 nsnap;
    __u32 nins, unused_gc64;
    __u64 gclist, ir;
    __u32 nk, nsnapmap;
    __u64 snap, snapmap, startpt, startpc;
    __u32 startins, szmcode;
    __u64 mcode;
    __u32 mcloop;
    __u16 nchild, spadjust, traceno, link, root, nextroot, nextside;
    __u8 sinktags, topslot, linktype;
};

struct jit_State {
    struct GCtrace cur;
    __u64 curfinal, L;
};

/* Its bytecode follows it. */
struct GCproto {
    __u64 nextgc;
    __u8 marked, gct, numparams, framesize;
    __u32 sizebc, unused_gc64;
    __u64 gclist, k, uv;
    __u32 sizekgc, sizekn, sizept;
    __u8 sizeuv, flags;
    __u16 trace;
    __u64 chunkname;
    __u32 firstline, numline;
    __u64 lineinfo, uvinfo, varinfo;
};

#define GCSTR_SIZE 24 /* the text follows it */

/* Each area of machine code begins with this. */
struct MCLink {
    __u64 next, size;
};

struct luajit_area {
    __u64 start, size;
};

struct luajit_trace {
    __u64 area; /* the start of the one that it is in */
    __u64 start, prototype;
    __u32 size, line;
    __u16 number, spadjust;
    __u32 snapshots;
    __u32 chunk_name_size;
    char chunk_name[LUAJIT_CHUNK_NAME_MAX]; /* an event has only as much as is used */
};

/* 0 if the chunk was loaded without its lines. */
DECODER __u32 luajit_read_line(struct target *target, const struct GCproto *prototype,
                               __u64 position)
{
    __u64 width = prototype->numline < 1 << 8 ? 1 : prototype->numline < 1 << 16 ? 2 : 4;
    __u32 line = 0;

    if (!prototype->lineinfo)
        return 0;
    if (position == prototype->sizebc)
        return prototype->firstline + prototype->numline;
    /* The function's header has no entry. */
    if (position && peek(target, prototype->lineinfo + (position - 1) * width, &line, width))
        return 0;
    return prototype->firstline + line;
}

/* All but the area. `chunk_name_size` is 0 if the name cannot be read. */
DECODER void luajit_read_trace(struct target *target, const struct GCtrace *trace,
                               struct luajit_trace *ret)
{
    __u64 position = (trace->startpc - trace->startpt - sizeof(struct GCproto)) / sizeof(__u32);
    struct GCproto prototype;

    ret->start = trace->mcode;
    ret->size = trace->szmcode;
    ret->prototype = trace->startpt;
    ret->number = trace->traceno;
    ret->spadjust = trace->spadjust;
    ret->snapshots = trace->nsnap;
    ret->line = ret->chunk_name_size = 0;
    if (PEEK(target, trace->startpt, prototype) || prototype.gct != LUAJIT_PROTO ||
        position > prototype.sizebc)
        return;

    int length = peek_string(target, prototype.chunkname + GCSTR_SIZE, ret->chunk_name,
                             sizeof(ret->chunk_name));

    ret->chunk_name_size = length < 0 ? 0 : length + 1;
    ret->line = luajit_read_line(target, &prototype, position);
}
