/*
 * A plain model of a machine: processes that put numbered functions into a few slots of memory, and
 * the kernel and the service manager as the daemon sees them. It stands in for capture/ and for
 * base/fd_store.c, and it is what the daemon's answers are compared with.
 */
#pragma once

#include "capture/kernel.h"

#define SLOTS 12
#define SLOT_SIZE 64
#define SLOT_START(slot) (0x10000UL + (uint64_t)(slot)*SLOT_SIZE)
#define FIRST_PID 5000000 /* above the kernel's limit, so that no real process is ever read */
#define PIDS 6

/* One program image. It is kept after its end. */
struct fake_process {
    struct process_id id;
    uint64_t ended; /* 0 while it runs */
    bool forked, has_runtime, profiled;
    bool lost_breakpoints; /* until the next attach */
    uint64_t cpu_time;
    unsigned family;      /* unless it is 0, processes with the same one share their code */
    unsigned code[SLOTS]; /* the number of the function in each slot, or 0 */
};

struct fake_link {
    int hang_up; /* the reading end of a pipe, whose other end is the link */
    uint32_t build_id;
    struct process_id holder; /* zero for all processes */
    bool turn;
};

struct machine {
    const struct runtime *runtime;
    bool has_service_manager; /* which keeps descriptors from one daemon to the next */
    bool ring_is_full;        /* for events about code */
    VECTOR(struct fake_process *) processes;
    VECTOR(struct fake_link) links;
    unsigned last_function, profilers_started;
    bool all_are_profiled;
    void (*before_real_read)(void); /* of a process that is not the model's; or NULL */
};

extern struct machine machine;
/* One has a rundown, one has none, and one's forks share their code. Function N is named "fN". */
extern const struct runtime listing_runtime, forgetful_runtime, sharing_runtime;

void machine_boot(const struct runtime *runtime, bool has_service_manager);
/* NULL if the pid is free. */
struct fake_process *machine_find(uint32_t pid);

struct fake_process *machine_spawn(uint32_t pid);
void machine_map_runtime(struct fake_process *process);
/* Returns the new function's number. */
unsigned machine_load(struct fake_process *process, unsigned slot);
void machine_move(struct fake_process *process, unsigned from, unsigned to);
void machine_unload(struct fake_process *process, unsigned slot);
struct fake_process *machine_fork(const struct fake_process *parent, uint32_t pid);
struct fake_process *machine_exec(struct fake_process *process);
/* As MADV_DONTNEED on its text does. */
void machine_lose_breakpoints(struct fake_process *process);
void machine_exit(struct fake_process *process);

/* In place of kernel_start(). */
struct kernel *machine_start_kernel(void);
/* What the daemon's exit does: all its descriptors close, and what nobody else holds is gone. */
void machine_reap_daemon(void);
bool machine_is_readable(int fd);

/* Between the files of the model. */

#define MODEL_FDS 900 /* the model's own descriptors begin here, and the daemon's are below */
#define RING_FD (-2)
#define MAPPINGS_FD (-3)

extern const struct mapping_info runtime_mapping;

void fake_kernel_reset(void);
void fake_kernel_on_code(const struct fake_process *process, uint32_t build_id, bool turn,
                         const struct record *change);
void fake_kernel_on_fork(const struct fake_process *parent, const struct fake_process *child);
void fake_kernel_on_end(const struct process_id *id, enum event_type type);
void fake_kernel_on_mapping(const struct fake_process *process);
void fake_store_reset(void);
void fake_store_pass_on(void);
