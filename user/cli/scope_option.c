#include "cli/scope_option.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include "capture/requirements.h"
#include "target/cgroup.h"

#define RING_SIZE_FREE (512 * KIB) /* what any user may lock */

void scope_option_pids(struct process_scope *scope, const char *text)
{
    struct reason reason;
    int r = pid_list_parse_running(text, &scope->pids, &reason);

    if (r < 0) {
        log_message("-p %s: %s", text, reason.text);
        exit(r == -ESRCH ? EXIT_FAILURE : EXIT_USAGE);
    }
}

void scope_option_cgroup(struct process_scope *scope, const char *text)
{
    if (scope->cgroup)
        exit_usage("--cgroup is given twice; give one that holds both");
    scope->cgroup = cgroup_find(text);
    if (!scope->cgroup)
        exit_usage("--cgroup %s: expected " CGROUP_EXPECTED, text);
}

size_t scope_ring_size(size_t most)
{
    size_t size = most, cpus = sysconf(_SC_NPROCESSORS_ONLN);
    struct rlimit locked;

    if (requirements_has_capability(CAP_IPC_LOCK) || getrlimit(RLIMIT_MEMLOCK, &locked) < 0)
        return size;
    while (size > RING_SIZE_FREE && size * cpus >= locked.rlim_cur)
        size /= 2;
    return size;
}
