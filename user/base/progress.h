/* A percentage on standard error, if that is a terminal, for work that takes two passes. */
#pragma once

#include "base/memory.h"

struct progress {
    const char *what;
    bool on_terminal;
    unsigned pass; /* 0 or 1; its owner moves it on */
    unsigned shown;
};

struct progress progress_begin(const char *what);
/* `done` of the `total` of the current pass. */
void progress_show(struct progress *progress, uint64_t done, uint64_t total);
/* Clears the line, so that a message can follow. */
void progress_hide(struct progress *progress);
