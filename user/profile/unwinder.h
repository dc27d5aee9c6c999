/* Makes call chains from the registers and stack bytes of `perf record --call-graph dwarf`. */
#pragma once

#include "journal/journal_reader.h"
#include "profile/native.h"
#include "runtimes/unwinding.h"

struct unwinder {
    /* Given. */
    const struct spaces *spaces;
    const char *state_directory;

    struct natives natives;
    struct kept_code *code;
    struct unwinding unwinding;
    address_list chain;
    const struct process_history *history; /* of the sample at hand, or NULL */
    uint32_t pid;
    bool unsure; /* a step went by a frame pointer that its code may not keep */
};

void unwinder_free(struct unwinder *unwinder);

static inline bool unwinder_can_serve(const struct perf_sample *sample)
{
    return sample->chain && sample->registers && sample->stack.left;
}

/* Leaves the user's part of the chain in unwinding.chain. False if callers may be missing. */
bool unwinder_run(struct unwinder *unwinder, const struct process_history *history,
                  const struct perf_sample *sample);
