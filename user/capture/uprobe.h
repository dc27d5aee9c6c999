/*
 * Putting a build's probes into a file. That blocks, and so does closing a link to take them out.
 */
#pragma once

#include "runtimes/runtime.h"

/* BPF_TRACE_UPROBE_MULTI, which the oldest supported headers lack. */
#define UPROBE_MULTI_ATTACH_TYPE 48

typedef VECTOR(int) link_list;

struct uprobe_request {
    const struct build *build;
    uint32_t build_id;
    int program, file; /* descriptors */
    pid_t pid;         /* 0 for all processes */
    bool multi, turn;
    bool detail; /* the sites that have SITE_DETAIL, in place of the others */
};

/* Whether the kernel has it, with a pid filter that covers all of a process's threads. */
bool uprobe_multi_works(void);
/* Appends the links, also those made before a failure. */
int uprobe_attach(const struct uprobe_request *request, link_list *links);
/* The perf event type of uprobes, or a negative errno. */
int uprobe_event_type(void);
