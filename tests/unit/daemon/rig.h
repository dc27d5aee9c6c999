/* The real daemon on the model of a machine, with its files in a scratch directory. */
#pragma once

#include "daemon/daemon.h"
#include "tests/unit/fakes/clock.h"
#include "tests/unit/fakes/loop.h"
#include "tests/unit/fakes/machine.h"
#include "tests/unit/unit.h"

struct rig {
    char *directory;
    struct options options; /* a test may change them before rig_start() */
    struct loop *loop;
    struct daemon *daemon; /* NULL while none runs */
};

/* What some source says is in each slot: a function's number, or 0. */
struct slots {
    unsigned code[SLOTS];
};

/* Boots the machine too. */
void rig_open(struct rig *rig, const struct runtime *runtime, bool has_service_manager);
void rig_close(struct rig *rig);

void rig_start(struct rig *rig);
/* As SIGKILL does. */
void rig_kill(struct rig *rig);
/* As SIGTERM does. */
void rig_stop(struct rig *rig);
/*
 * As `jitsym sync` does. Returns what was pending at the timeout, with `what` NULL if nothing was.
 */
struct pending rig_try_sync(struct rig *rig, uint64_t timeout);
void rig_sync(struct rig *rig);
/* A process that has loaded the runtime and one function, and whose probes are in. */
struct fake_process *rig_spawn(struct rig *rig, uint32_t pid);

/* The function that a range is named for. */
unsigned function_of(const struct range *range);
/* The live code in the daemon's table of a process. */
struct slots rig_table(const struct rig *rig, const struct fake_process *process);
/* What a pid's map says, which includes freed code. False if there is no map. */
bool rig_read_map(const struct rig *rig, uint32_t pid, struct slots *ret);
/* The process in `jitsym status --json`; the caller frees it. NULL if it is not listed. */
json_t *rig_status(const struct rig *rig, const struct fake_process *process);
bool rig_is_complete(const struct rig *rig, const struct fake_process *process);
