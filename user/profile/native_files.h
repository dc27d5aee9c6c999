/* The executables and libraries of a recording, as they are on this machine now. */
#pragma once

#include "binary/cfi.h"
#include "profile/held_files.h"

struct perf_data;

struct native_files {
    uint64_t recorded;       /* given: a CLOCK_REALTIME time by which the recording had ended */
    struct held_files *held; /* given, or NULL */
    const char *recording; /* given, or NULL: the injected one, beside which there may be copies */
    /* Given if that is of another machine, so that only a build id proves a file the same. */
    const struct perf_data *foreign;
    struct native_file *files;
};

void native_files_free(struct native_files *natives);
size_t native_files_count(const struct native_files *natives);
/* As cfi_step(), for a frame in a region; -ENODATA if its file is not to be had. */
int native_files_step(struct native_files *natives, const struct region *region,
                      const struct stack_copy *stack, struct machine_frame *frame);
/*
 * The build in a region's file of a runtime that has read_native_frame(), or NULL. With one,
 * `*address` becomes a link-time address.
 */
const struct build *native_files_build(struct native_files *natives, const struct region *region,
                                       uint64_t *address);
/*
 * The code of the function around an address, at its run-time address, which stays the set's; its
 * size may be 0.
 */
struct machine_code native_files_code(struct native_files *natives, const struct region *region,
                                      uint64_t address);
/* Fills in the bytes of `code`, which is at its run-time address. */
bool native_files_read(struct native_files *natives, const struct region *region,
                       const struct machine_code *code);
/* The function at an address, or NULL. The name lasts as long as the set. */
const char *native_files_name(struct native_files *natives, const struct region *region,
                              uint64_t address);
