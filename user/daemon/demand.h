/*
 * Who wants what of which process. While nobody does, the daemon captures only what a map needs,
 * and with --on-demand nothing. Demand comes from jitsym's requests, and from the profilers that
 * the daemon notices by itself. It lasts until --quiet-time has passed without any.
 */
#pragma once

#include "capture/kernel.h"
#include "daemon/loop.h"
#include "daemon/options.h"

#define NOT_IN_DEMAND "nobody has profiled it or asked for its symbols (--on-demand)"

enum demand_level {
    DEMAND_NOTHING,
    DEMAND_NAMES,
    DEMAND_DETAIL, /* also what only stacks need: interpreted methods, and copies of code */
};

/* Embedded in its owner's struct. */
struct demand_listener {
    /* The level of this pid, or if it is 0 of any, may have changed. It must add no demand. */
    void (*changed)(struct demand_listener *listener, pid_t pid);
    /* After that, if the change is that a profiler has begun to sample it. */
    void (*profiler_came)(struct demand_listener *listener, pid_t pid);
};

struct demand {
    const struct options *options;
    struct kernel *kernel;
    struct demand_listener *listener;
    struct request *requests;
    uint64_t detail_until; /* when the last request for detail lapses */
    struct timer timer;

    uint64_t profiler_count; /* the kernel's, when it was last asked */
    unsigned listings_due;   /* since that changed */
    uint64_t listed;         /* when the profiled processes last were */
    uint64_t rest_until;     /* the timer lists them no sooner */
};

void demand_start(struct demand *demand, const struct options *options, struct kernel *kernel,
                  struct loop *loop, struct demand_listener *listener);
/* A user asks about a process, or if `pid` is 0 about all that this user may see. */
void demand_add(struct demand *demand, uid_t user, pid_t pid, enum demand_level level);
/* A forked child is sampled if its parent is. */
void demand_inherit(struct demand *demand, pid_t child, pid_t parent);
/* Looks for new profilers now, and not only a few times a second. */
void demand_find_profilers(struct demand *demand);

/* For a process of the user `owner`. */
enum demand_level demand_level(const struct demand *demand, pid_t pid, uid_t owner);
/* When anybody last asked about it, or was found to profile it; 0 if not within the quiet time. */
uint64_t demand_last_asked(const struct demand *demand, pid_t pid, uid_t owner);
/* Whether any process is wanted in detail, so that the daemon had better be prompt. */
bool demand_has_detail(const struct demand *demand);
/* Whether any process may be wanted. */
bool demand_is_any(const struct demand *demand);
