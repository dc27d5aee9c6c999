/*
 * The processes that have loaded a runtime, each with its symbol table. The tracker creates and
 * frees them, and their decode queues change their tables. Outputs observe them.
 */
#pragma once

#include "daemon/processes/loaded_runtime.h"
#include "journal/entries.h"
#include "symbols/table.h"

/* One program image: it ends at an exit or an exec, and goes once its last events are decoded. */
struct process {
    struct process_set *set;
    struct process_id id;
    uid_t uid; /* who may see its addresses */
    char command[COMM_SIZE];
    uint64_t ended; /* when; 0 while it runs */
    VECTOR(struct loaded_runtime *) runtimes;
    bool detailed; /* what only stacks need is being captured */

    struct table table;
    struct proof proof;
    uint64_t events, dropped; /* that came, and that were lost */
    uint64_t skipped;         /* pieces of code whose names could not be read */
    uint64_t refused;         /* symbols for which there was no room */

    TAILQ_ENTRY(process) link;
    UT_hash_handle hh;
};

/* Embedded in the struct of an output, which keeps its own state. Each function is optional. */
struct process_observer {
    void (*began)(struct process_observer *observer, const struct process *process);
    /* Also called for a record that changed nothing. */
    void (*applied)(struct process_observer *observer, const struct process *process,
                    const struct record *record, enum table_change change);
    /* No more records follow at once, so work that was put off can start. */
    void (*batch_applied)(struct process_observer *observer, const struct process *process);
    /* Its table has become a copy of its parent's. */
    void (*forked)(struct process_observer *observer, const struct process *child,
                   const struct process *parent);
    /* Its table or its owner has changed, and no record tells how. */
    void (*changed)(struct process_observer *observer, const struct process *process);
    /* Its code may have changed unseen for a time. Records withdraw the names that are in doubt. */
    void (*gap)(struct process_observer *observer, const struct process *process,
                const struct gap *gap);
    /* It has come to be `detailed`. */
    void (*detail_began)(struct process_observer *observer, const struct process *process);
    void (*proof_changed)(struct process_observer *observer, const struct process *process);
    /* Its table is final, and it is freed after the call. */
    void (*ended)(struct process_observer *observer, const struct process *process);
    /* The pid now names `id`, which need not have a runtime. */
    void (*pid_reused)(struct process_observer *observer, const struct process_id *id);
};

struct process_set {
    const struct options *options;
    TAILQ_HEAD(, process) all; /* oldest first */
    struct process *running;   /* by pid */
    size_t count;
    VECTOR(struct process_observer *) observers;
};

static inline bool may_see(uid_t viewer, uid_t owner)
{
    return viewer == 0 || viewer == owner;
}

void process_set_init(struct process_set *set, const struct options *options);
void process_set_observe(struct process_set *set, struct process_observer *observer);
/* The running holder of the pid, if it is known. */
struct process *process_set_find(const struct process_set *set, pid_t pid);
/* How many have ended and are still waiting for their last events to be decoded. */
size_t process_set_count_ended(const struct process_set *set);
void process_set_note_pid_reuse(struct process_set *set, const struct process_id *id);

/* Adds a process in the caller's memory. Its pid must have no other running holder. */
void process_begin(struct process *process, struct process_set *set, const struct process_id *id,
                   uid_t uid);
void process_end(struct process *process, uint64_t time);
/* Takes an ended process out of the set, and frees what it holds. */
void process_release(struct process *process);

/* Finds or adds one. NULL if the process has too many at once. */
struct loaded_runtime *process_load_runtime(struct process *process, struct probed_build *probed,
                                            uint64_t bias);
/* Frees those that are unmapped. No job or queued event may refer to them. */
void process_drop_unmapped(struct process *process);
void process_set_command(struct process *process, const char command[COMM_SIZE]);
void process_set_owner(struct process *process, uid_t uid);
/* Logs with "pid 4121 (node): " in front. */
PRINTF(2) void process_log(const struct process *process, const char *format, ...);

/* Forgets freed code if it has piled up, and returns how many more bytes of symbols fit. */
size_t process_make_room(struct process *process);
void process_apply(struct process *process, const struct record *record);
void process_note_batch_applied(struct process *process);
void process_note_gap(struct process *process, const struct gap *gap);
void process_set_detailed(struct process *process, bool detailed);
/* Withdraws its interpreted methods, which only the probes for detail keep true. */
void process_forget_interpreted(struct process *process);
void process_set_proof(struct process *process, const struct proof *proof);
void process_inherit(struct process *child, const struct process *parent);
/* Gives a new process the table that an earlier daemon had for it. */
void process_restore(struct process *process, const struct table *table);
