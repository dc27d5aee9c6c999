/*
 * The beginnings of Mono's own structures, under its own names. They are the same in 6.8 and 6.12,
 * and inspect.c checks them against the code of each file. Pointers are the target's.
 */
#pragma once

#include "bpf/event.h"

#define MONO_CHUNK_SIZE 64

struct MonoJitInfo {
    __u64 method; /* or a MonoTrampInfo; 0 in a tombstone */
    __u64 next, code_start;
    __u32 unwind_info, code_size;
    __u32 : 18, has_arch_eh_info : 1, : 2, from_aot : 1, from_llvm : 1, : 5, is_trampoline : 1;
};

struct MonoTrampInfo {
    __u64 code, code_size, name;
};

struct MonoUnwindInfo {
    __u32 len;
    __u8 info[];
};

struct MonoMethod {
    __u32 flags, token;
    __u64 klass, signature, name;
    __u32 : 2, wrapper_type : 5, : 5, is_inflated : 1;
};

struct MonoMethodInflated {
    __u64 method[7], declaring, class_inst, method_inst;
};

struct MonoMethodSignature {
    __u64 ret;
    __u16 param_count;
    __u64 params[];
};

struct MonoType {
    __u64 data;
    __u32 attrs : 16, type : 8, has_cmods : 1, byref : 1;
};

struct MonoClass {
    __u64 before[6], nested_in, image, name, name_space, between[12];
    struct MonoType byval_arg;
};

struct MonoImage {
    __u64 before[2], raw_data;
    __u32 raw_data_len;
    __u64 name, between[16], heap_guid;
};

struct MonoArrayType {
    __u64 eklass;
    __u8 rank;
};

struct MonoGenericClass {
    __u64 container_class, class_inst;
};

struct MonoGenericInst {
    __u32 id, type_argc : 22;
    __u64 type_argv[];
};

struct MonoGenericParam {
    __u64 owner;
    __u16 num;
    __u64 gshared_constraint, pklass, name;
};

struct InterpMethod {
    __u64 method, next_jit_code_hash, between[19], jinfo, domain;
};

struct InterpFrame {
    __u64 parent, imethod;
    __u64 before[3], native_stack_addr, between[7], state_clause_args; /* in 6.12 */
};

/* Its locks, which are the C library's, are taken together with the fields around them. */
struct MonoDomain {
    __u8 before[148 + ARCH_MUTEX_SIZE];
    __u32 domain_id;
    __u8 between[96 + ARCH_MUTEX_SIZE];
    __u64 jit_info_table;
    __u8 after[80 + 2 * ARCH_MUTEX_SIZE];
    __u64 runtime_info, debug_info;
};

struct DebugDomainInfo {
    __u64 mp, method_hash;
};

struct MonoDebugMethodAddress {
    __u64 code_start;
    __u32 code_size;
    __u8 data[];
};

struct MonoJitInfoTable {
    __u64 domain;
    __u32 num_chunks;
    __u64 chunks[];
};

struct MonoJitInfoTableChunk {
    __u32 refcount, num_elements;
    __u64 last_code_end, next_tombstone, data[MONO_CHUNK_SIZE];
};

struct MonoInternalHashTable {
    __u64 functions[3];
    __u32 size, num_entries;
    __u64 table;
};

struct GHashTable {
    __u64 functions[2], table;
    __u32 table_size;
};

struct Slot {
    __u64 key, value, next;
};

struct MonoJitDomainInfo {
    __u64 before[51];
    struct MonoInternalHashTable interp_code_hash;
};

/* The element types of ECMA-335 that are made of others. */
enum {
    MONO_TYPE_PTR = 0x0f,
    MONO_TYPE_VALUETYPE = 0x11,
    MONO_TYPE_CLASS,
    MONO_TYPE_VAR,
    MONO_TYPE_ARRAY,
    MONO_TYPE_GENERICINST,
    MONO_TYPE_SZARRAY = 0x1d,
    MONO_TYPE_MVAR,
};

#define MONO_FIELD(address, type, field) ((address) + __builtin_offsetof(struct type, field))
