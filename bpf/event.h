/* What the BPF programs and the daemon exchange: ring events, map values and iterator output. */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

/*
 * A daemon takes over the probes of the one before only if their instructions are the same. Raise
 * this when an event changes its meaning while the instructions do not change.
 */
#define EVENT_VERSION 1
#define EVENT_PAYLOAD_MAX 32768
#define LAYOUT_SIZE_MAX 512
#define PROCESSES_MAX 16384
#define BUILDS_MAX 1024
#define CGROUPS_MAX 64
#define COMM_SIZE 16

/* One program image of one process. No two share an id within a boot. */
struct process_id {
    __u64 start_time; /* CLOCK_MONOTONIC at the fork */
    __u32 pid;        /* in the daemon's pid namespace */
    __u32 exec;       /* grows by one with each exec */
};

enum event_type {
    EVENT_CODE,     /* the payload belongs to the runtime of `build` */
    EVENT_FORK,     /* payload: the parent's process_id, zero if only the pid is of interest */
    EVENT_EXEC,     /* `process` is the new image; payload: the last state of the old one's watch */
    EVENT_EXIT,     /* the last thread has gone; the same payload */
    EVENT_DEBUGGER, /* a debugger has attached, and is stopping the process */
    EVENT_UNTOLD,   /* a probe saw that there is new code, and only a rundown can tell which */
};

struct event {
    struct process_id process;
    __u64 time;    /* CLOCK_MONOTONIC */
    __u64 bias;    /* where the probed file is loaded: its run-time less its link-time address */
    __u32 build;   /* key of the `layouts` map */
    __u32 uid;     /* who may see this process's addresses */
    __u32 tid;     /* in the initial pid namespace: good only for pairing events */
    __u32 dropped; /* its watch's, or in a fork its parent's, which places a gap in the stream */
    __u16 type;
    __u16 site; /* the runtime's tag for the probe that fired */
    __u32 size; /* of the payload */
    __u8 payload[];
};

/*
 * An attach cookie: the probe's link-time address, its build, its turn and its tag. While a file's
 * probes are being replaced it has two sets, and only the one whose turn it is sends events.
 */
#define COOKIE(address, build, turn, site) \
    ((__u64)(address) << 32 | (__u64)(build) << 8 | (turn) << 7 | (site))
#define COOKIE_ADDRESS(cookie) ((cookie) >> 32)
#define COOKIE_BUILD(cookie) ((__u32)(cookie) >> 8)
#define COOKIE_TURN(cookie) ((cookie) >> 7 & 1)
#define COOKIE_SITE(cookie) ((cookie)&0x7f)
#define BUILD_ID_MAX 0xffffff
/* A probe whose tag has this bit is in only while someone profiles the process. */
#define SITE_DETAIL 0x40

/* The `layouts` map holds one of these for each build that is probed. */
struct probe_layout {
    __u64 words[LAYOUT_SIZE_MAX / sizeof(__u64)];
    __u64 turn;
};

/* The `watches` map holds one of these for each process whose life cycle is reported. */
struct watch {
    struct process_id process;
    __u64 gap_start, gap_end;  /* hull of all the code whose events were dropped */
    __u64 gap_time, drop_time; /* when the latest run of drops began, and its last drop */
    __u32 dropped;
    __u32 dropping; /* the latest event was dropped */
    __u64 burst;    /* bytes sent since the ring was last seen with room to spare */
};

/* The only element of the `shared` map. */
struct shared {
    __u64 pid_namespace; /* the kernel's pointer to the daemon's, only ever compared */
    __u32 pid_level;
    __u32 ring_size;
    __u32 scratch_slots;
    __u32 by_pid, by_cgroup; /* which of `members` and `cgroups` narrow the scope */
    __u32 tracers_started;   /* how often bpftrace was run, which may open no perf event */
    __u64 dropped;           /* code events, of all processes */
    __u64 untracked;         /* life-cycle events lost, and hits that found `watches` full */
};

enum task_flags {
    TASK_FORKED = 1, /* it has not called exec since its fork */
    /* By PTRACE_ATTACH or PTRACE_TRACEME. strace, which seizes, does not count. */
    TASK_DEBUGGED = 2,
    TASK_HALTED = 4, /* its debugger holds it stopped */
};

/* Output of the task iterator. */
struct task_info {
    struct process_id process;
    __u64 executable_pages; /* changes when code is mapped or unmapped */
    __u32 uid;
    __u32 tid; /* of a thread that has the process's memory, which the first may have left; or 0 */
    char comm[COMM_SIZE];
    __u64 flags;
};

/* Output of the iterator over profilers, for each thread that is sampled. */
struct profiled_task {
    __u32 pid; /* 0 for all processes, as with perf record -a */
};

/* The inode that a uprobe binds to. Under overlayfs it is not the one that stat() shows. */
struct inode_id {
    __u64 number;
    __u32 device; /* KERNEL_DEVICE() */
    __u32 generation;
    /* Snapshots on btrfs share all of the above. This differs, while the inode is in memory. */
    __u64 instance;
};

#define KERNEL_DEVICE(major, minor) ((major) << 20 | (minor))

/*
 * Output of the mapping iterator, for each mapping that is executable or is a private one of a
 * file.
 */
struct mapping_info {
    struct inode_id inode;
    __u64 change_time;
    __u64 start, end, offset;
    __u32 executable;    /* and private and of a file, since uprobes go nowhere else */
    __u32 nameless_code; /* executable, and of no file that has a name */
};
