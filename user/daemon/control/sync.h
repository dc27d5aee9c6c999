/*
 * Waiting until all that happened before some moment has been written out: first for the watermark
 * to pass that moment, and then for the maps and the journal to be written.
 */
#pragma once

#include "daemon/control/daemon_view.h"

/* Set `done`, and leave the rest zero. */
struct sync {
    /* `stalled` is what was still pending at the timeout, or NULL. The callee may free the sync. */
    void (*done)(struct sync *sync, const struct pending *stalled);
    bool journal_only; /* may be set too: no map is written, and no process looked at anew */
    const struct daemon_view *daemon;
    uint64_t until, deadline;
    bool writing; /* the tables are up to date */
    struct timer timer;
};

void sync_start(struct sync *sync, const struct daemon_view *daemon, uint64_t timeout);
/* Also for one that has finished, or was never started. */
void sync_cancel(struct sync *sync);
