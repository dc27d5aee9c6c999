#include "daemon/demand.h"

#include <uthash.h>

#define LOOK_INTERVAL (250 * MILLISECOND)
#define LISTING_REST 200 /* times its duration, where perf events are opened all the time */
#define LISTING_REST_MAX (750 * MILLISECOND)
#define LISTINGS_PER_QUIET_TIME 4

/* What one user wants of one process, or of all. */
struct request {
    uint64_t key; /* of the user and the pid */
    pid_t pid;
    uint64_t asked;          /* when jitsym last did, or when a profiler first came */
    uint64_t renewed;        /* when it last was wanted at all */
    uint64_t detail_renewed; /* likewise with detail; 0 once that has lapsed */
    UT_hash_handle hh;
};

static uint64_t key_of(uid_t user, pid_t pid)
{
    return (uint64_t)user * (UINT32_MAX + 1ULL) + (uint32_t)pid;
}

static struct request *find(const struct demand *demand, uid_t user, pid_t pid)
{
    uint64_t key = key_of(user, pid);
    struct request *request;

    HASH_FIND(hh, demand->requests, &key, sizeof(key), request);
    return request;
}

static struct request *find_or_add(struct demand *demand, uid_t user, pid_t pid)
{
    struct request *request = find(demand, user, pid);

    if (!request) {
        request = NEW(struct request);
        *request = (struct request){key_of(user, pid), pid};
        HASH_ADD(hh, demand->requests, key, sizeof(request->key), request);
    }
    return request;
}

static void renew_detail(struct demand *demand, struct request *request)
{
    request->renewed = request->detail_renewed = clock_now();
    demand->detail_until =
        request->renewed + MIN(demand->options->quiet_time, NEVER - request->renewed);
}

void demand_add(struct demand *demand, uid_t user, pid_t pid, enum demand_level level)
{
    struct request *request = find_or_add(demand, user, pid);

    request->asked = request->renewed = clock_now();
    if (level == DEMAND_DETAIL)
        renew_detail(demand, request);
    demand->listener->changed(demand->listener, pid);
}

void demand_inherit(struct demand *demand, pid_t child, pid_t parent)
{
    const struct request *theirs = find(demand, 0, parent);

    if (theirs && theirs->detail_renewed)
        renew_detail(demand, find_or_add(demand, 0, child));
}

static void list_profiled(struct demand *demand)
{
    AUTO_VECTOR profiled_list profiled = {};
    uint64_t began = clock_now();

    if (kernel_list_profiled(demand->kernel, &profiled) < 0)
        return;
    demand->listed = clock_now();
    demand->rest_until =
        demand->listed + MIN(LISTING_REST * (demand->listed - began), LISTING_REST_MAX);
    demand->listings_due -= demand->listings_due > 0;
    VECTOR_FOREACH (task, &profiled) {
        struct request *request = find(demand, 0, (pid_t)task->pid);

        if (request && request->detail_renewed) {
            renew_detail(demand, request);
            continue;
        }
        demand_add(demand, 0, (pid_t)task->pid, DEMAND_DETAIL);
        demand->listener->profiler_came(demand->listener, (pid_t)task->pid);
    }
}

/* An event has its number a while before it can be found, so a change is worth two listings. */
static bool count_profilers(struct demand *demand)
{
    uint64_t before = demand->profiler_count;

    demand->profiler_count = kernel_profiler_count(demand->kernel);
    if (demand->profiler_count != before)
        demand->listings_due = 2;
    return demand->listings_due;
}

void demand_find_profilers(struct demand *demand)
{
    if (count_profilers(demand))
        list_profiled(demand);
}

static void expire(struct demand *demand)
{
    uint64_t now = clock_now(), oldest = now - MIN(now, demand->options->quiet_time);
    struct request *request, *next;

    HASH_ITER (hh, demand->requests, request, next) {
        pid_t pid = request->pid;

        if (request->renewed < oldest) {
            HASH_DEL(demand->requests, request);
            free(request);
        } else if (request->detail_renewed && request->detail_renewed < oldest) {
            request->detail_renewed = 0;
        } else {
            continue;
        }
        demand->listener->changed(demand->listener, pid);
    }
}

static void on_timer(struct timer *timer)
{
    struct demand *demand = CONTAINER_OF(timer, struct demand, timer);
    uint64_t now = clock_now();
    bool may_lapse = demand->requests &&
                     now - demand->listed >= demand->options->quiet_time / LISTINGS_PER_QUIET_TIME;

    if (now >= demand->rest_until && (count_profilers(demand) || may_lapse)) {
        list_profiled(demand);
        /* Only a listing shows that a profiler has gone. */
        if (demand->listed >= now)
            expire(demand);
    }
    timer_after(timer, LOOK_INTERVAL);
}

/* The sum of the requests that are about a process. */
static struct request sum_for(const struct demand *demand, pid_t pid, uid_t owner)
{
    const struct request *requests[] = {find(demand, 0, 0), find(demand, 0, pid),
                                        find(demand, owner, 0), find(demand, owner, pid)};
    struct request sum = {};

    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        if (!requests[i])
            continue;
        sum.asked = MAX(sum.asked, requests[i]->asked);
        sum.renewed = MAX(sum.renewed, requests[i]->renewed);
        sum.detail_renewed = MAX(sum.detail_renewed, requests[i]->detail_renewed);
    }
    return sum;
}

enum demand_level demand_level(const struct demand *demand, pid_t pid, uid_t owner)
{
    struct request sum = sum_for(demand, pid, owner);

    if (demand->options->on_demand && !sum.renewed)
        return DEMAND_NOTHING;
    return demand->options->always_detail || sum.detail_renewed ? DEMAND_DETAIL : DEMAND_NAMES;
}

uint64_t demand_last_asked(const struct demand *demand, pid_t pid, uid_t owner)
{
    return sum_for(demand, pid, owner).asked;
}

bool demand_has_detail(const struct demand *demand)
{
    return demand->options->always_detail || clock_now() < demand->detail_until;
}

bool demand_is_any(const struct demand *demand)
{
    return !demand->options->on_demand || demand->requests;
}

void demand_start(struct demand *demand, const struct options *options, struct kernel *kernel,
                  struct loop *loop, struct demand_listener *listener)
{
    *demand =
        (struct demand){options, kernel, listener, .timer = {loop, on_timer}, .listings_due = 1};
    on_timer(&demand->timer);
}
