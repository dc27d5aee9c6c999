/*
 * One build as loaded in one process, and whether its names are whole. Probes tell only of code
 * that is emitted after they went in. For the rest, and after events were lost, the daemon reads
 * the runtime's own lists of its code: a rundown.
 */
#pragma once

#include "daemon/probes/probed_build.h"

struct loaded_runtime {
    struct instance instance; /* a worker's while the process has a job under way */
    struct probed_build *probed;
    /* When its older code was last asked for; 0 until then. Later probes need a later rundown. */
    uint64_t rundown_asked;
    uint64_t rundown_since; /* when the oldest cause of a rundown happened; NEVER if none is due */
    uint64_t half_done;     /* when a rundown began that has yet to list interpreted methods */
    unsigned rundown_failures; /* in a row */
    struct reason note;        /* a copy of the instance's, for the main thread to read */
    struct reason doubt;       /* why names may be missing, or "" */
};

struct loaded_runtime *loaded_runtime_new(struct probed_build *probed, uint64_t bias);
void loaded_runtime_free(struct loaded_runtime *runtime);

bool loaded_runtime_can_run_down(const struct loaded_runtime *runtime);
/* Asks for a rundown, if the runtime has one, because of something that happened at `since`. */
void loaded_runtime_ask_rundown(struct loaded_runtime *runtime, uint64_t since);
