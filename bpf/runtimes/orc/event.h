/*
 * What ORC's probes send. LLVM frees an object file as soon as it has linked it, and the file can
 * be far larger than an event. So one hit sends the parts that matter as a run of events.
 */
#pragma once

#include "bpf/runtimes/peek.h"

#define ORC_OBJECT_SIZE_MAX (64 << 20)
#define ORC_SENT_MAX (4 << 20) /* of one object, in all its events */
#define ORC_PART_MAX 32000
#define ORC_NAME_END_SIZE 52

enum orc_site {
    ORC_OBJECT_LINKED,   /* struct orc_object, which ends the run */
    ORC_MEMORY_RELEASED, /* struct orc_memory_block */
    ORC_OBJECT_PART,     /* struct orc_part; the one at offset 0 begins the run */
    ORC_SYMBOL_PLACES,   /* an array of struct orc_place */
};

struct orc_object {
    __u64 size;
    __u64 sent; /* the sum of the run's payloads, or 0 if something could not be copied */
};

struct orc_part {
    __u64 offset;
    char bytes[];
};

/* Stands for a symbol's name. Long names tend to differ at their ends. */
struct orc_name_key {
    __u32 length;
    char end[ORC_NAME_END_SIZE]; /* padded with zeros */
};

/* Where the linker has put a symbol. */
struct orc_place {
    __u64 address;
    struct orc_name_key name;
};

/* llvm::sys::MemoryBlock. */
struct orc_memory_block {
    __u64 Address, AllocatedSize;
};

/* llvm::StringRef. */
struct string_ref {
    __u64 Data, Length;
};

/* The head of an llvm::object::ObjectFile. */
struct llvm_binary {
    __u64 vtable, TypeID;
    struct string_ref Buffer;
};

/* A std::map of libstdc++, and the links that each of its nodes begins with. */
struct tree {
    __u64 compare, color, root, leftmost, rightmost, node_count;
};

struct tree_links {
    __u64 color, parent, left, right;
};
