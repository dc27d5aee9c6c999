#include "capture/requirements.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"
#include "capture/bpf_features.h"
#include "capture/uprobe.h"

#define PARANOID_PATH "/proc/sys/kernel/perf_event_paranoid"

bool requirements_has_capability(int number)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

    syscall(SYS_capget, &header, sets);
    return sets[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number);
}

static int check_privileges(struct reason *reason)
{
    static const struct {
        const char *name;
        int number, older; /* `older` is the broader capability that it was split from */
    } needed[] = {
        {"CAP_BPF", CAP_BPF, CAP_SYS_ADMIN},
        {"CAP_PERFMON", CAP_PERFMON, CAP_SYS_ADMIN},
        {"CAP_SYS_PTRACE", CAP_SYS_PTRACE, CAP_SYS_PTRACE},
        {"CAP_CHECKPOINT_RESTORE", CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN},
    };

    for (size_t i = 0; i < ARRAY_SIZE(needed); i++)
        if (!requirements_has_capability(needed[i].number) &&
            !requirements_has_capability(needed[i].older))
            return refuse(reason, -EPERM, "this process lacks %s; run it as root, with sudo",
                          needed[i].name);
    return 0;
}

static int check_btf(struct reason *reason)
{
    if (access(BTF_PATH, R_OK) < 0)
        return refuse(reason, -ENOSYS,
                      "the kernel has no BTF (" BTF_PATH "); boot one built with "
                      "CONFIG_DEBUG_INFO_BTF=y, and in a container mount /sys");
    return 0;
}

static int check_uprobes(struct reason *reason)
{
    if (uprobe_event_type() < 0)
        return refuse(reason, -ENOSYS,
                      "the kernel has no uprobes; boot one built with CONFIG_UPROBE_EVENTS=y");
    return 0;
}

static int check_bpf(struct reason *reason)
{
    return check_privileges(reason) < 0 || check_btf(reason) < 0 ? REQUIREMENT_UNTRIED
                                                                 : bpf_features_check(reason);
}

static int check_attaching(struct reason *reason)
{
    if (check_privileges(reason) < 0)
        return REQUIREMENT_UNTRIED;
    if (requirements_has_capability(CAP_SYS_ADMIN) || uprobe_multi_works())
        return 0;
    reason_set(reason,
               "this kernel's probes need CAP_SYS_ADMIN, so processes can only be polled; add "
               "that, as the sys-admin overlay of the examples does");
    return REQUIREMENT_ADVISES;
}

/* Debian's and Ubuntu's kernels have levels above 2, at which CAP_PERFMON is not enough. */
static int check_perf_events(struct reason *reason)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr), .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};

    if (check_privileges(reason) < 0)
        return REQUIREMENT_UNTRIED;

    AUTO_CLOSE int event =
        (int)syscall(SYS_perf_event_open, &attr, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);

    if (event >= 0)
        return 0;
    reason_set(reason,
               "no perf event can be opened (%m), so nothing can be recorded. If " PARANOID_PATH
               " is above 2, add CAP_SYS_ADMIN, as the sys-admin overlay of the examples does");
    return REQUIREMENT_ADVISES;
}

static int check_proc(struct reason *reason)
{
    char self[16] = "";
    pid_t pid;

    if (readlink("/proc/self", self, sizeof(self) - 1) < 0 || parse_pid(self, &pid) < 0 ||
        pid != getpid())
        return refuse(reason, -ENOENT,
                      "/proc is not that of this pid namespace; run: mount -t proc proc /proc");
    return 0;
}

static int check_openat2(struct reason *reason)
{
    AUTO_CLOSE int fd = open_in_root(AT_FDCWD, "/", O_PATH);

    if (fd == -ENOSYS || fd == -EPERM)
        return refuse(reason, fd,
                      "openat2() is forbidden; allow it in the seccomp profile, and under systemd "
                      "leave out RestrictSUIDSGID");
    return 0;
}

const struct requirement requirements[] = {
    {"privileges", check_privileges},
    {"BTF", check_btf},
    {"uprobes", check_uprobes},
    {"BPF features", check_bpf},
    {"attaching", check_attaching},
    {"perf events", check_perf_events},
    {"/proc", check_proc},
    {"openat2", check_openat2},
    {},
};
