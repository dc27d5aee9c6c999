/*
 * Reading a target's memory, for decoders that are compiled twice: into BPF for live events, where
 * the target is the current task and the pointer is NULL, and into the daemon for rundown.
 */
#pragma once

#include "bpf/event.h"

struct target;

#ifdef __bpf__
#define DECODER static __always_inline
#define peek(target, address, ret, size) ((int)bpf_probe_read_user(ret, size, (void *)(address)))
/* The length without the NUL. A string that does not fit is cut. */
#define peek_string(target, address, ret, size) \
    ((int)bpf_probe_read_user_str(ret, size, (void *)(address)) - 1)
/*
 * Makes the compiler check a bound on the very register that it then uses, as the verifier needs.
 */
#define PIN(variable) asm volatile("" : "+r"(variable))
#else
#include <stdbool.h>
#include <stddef.h>

#define DECODER static inline
#define PIN(variable) ((void)0)

/* The program that includes a decoder supplies these two, with the meanings above. */
int peek(struct target *target, __u64 address, void *ret, size_t size);
int peek_string(struct target *target, __u64 address, char *ret, size_t size);
#endif

/* Reads into a variable or a field. Zero, or negative on failure. */
#define PEEK(target, address, object) peek(target, address, &(object), sizeof(object))
