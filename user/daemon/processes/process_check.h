/* One look into a process, on a worker: has it got far enough for probes, and are they still in? */
#pragma once

#include "daemon/processes/process.h"

enum check_question {
    CHECK_UNDER_WAY,   /* is it past its start-up, and so past moving its code? */
    CHECK_BREAKPOINTS, /* are they in its memory? */
};

struct runtime_check {
    struct probed_build *probed; /* a reference */
    struct instance instance;    /* the check's own */
    enum check_question question;
    bool has_names;      /* from an earlier daemon, so it has had code */
    int answer;          /* 1, 0, or a negative errno */
    struct reason unfit; /* with an answer of 1 to CHECK_UNDER_WAY: why it should get no probes */
};

struct process_check {
    struct job job;
    void *owner; /* NULL once nobody waits for it */
    struct kernel *kernel;
    struct process_id id;
    uint64_t waited;         /* for it to get under way */
    uint64_t first_cpu_time; /* as that began. It may be all of the program before an exec. */
    VECTOR(struct runtime_check) runtimes;
    uint64_t cpu_time, cpu_read; /* the process's, and when that was, before anything else */
};

struct process_check *process_check_new(const struct process *process, struct kernel *kernel,
                                        uint64_t since, void (*finish)(struct job *job));
void process_check_ask(struct process_check *check, const struct loaded_runtime *runtime,
                       enum check_question question);
void process_check_free(struct process_check *check);
