#include "capture/uprobe.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "base/io.h"

/* The form of union bpf_attr that Linux 6.6 added. */
struct multi_link_attr {
    uint32_t program, target, attach_type, flags;
    uint64_t path, offsets, reference_counters, cookies;
    uint32_t count, multi_flags, pid, unused;
};

int uprobe_event_type(void)
{
    AUTO_BUFFER struct buffer text = {};
    int r = read_file_at(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", &text, KIB);

    return r < 0 ? r : (int)strtol(text.data, NULL, 10);
}

static int create_multi_link(struct multi_link_attr attr)
{
    attr.attach_type = UPROBE_MULTI_ATTACH_TYPE;

    long link = syscall(SYS_bpf, BPF_LINK_CREATE, &attr, sizeof(attr));

    return link < 0 ? last_error() : (int)link;
}

bool uprobe_multi_works(void)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = UPROBE_MULTI_ATTACH_TYPE);
    AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", return_zero,
                                           ARRAY_SIZE(return_zero), &options);
    uint64_t offset = 0;
    struct multi_link_attr attr = {
        .program = program, .path = (uintptr_t) "/", .offsets = (uintptr_t)&offset, .count = 1};

    /* A kernel that knows the link type gets as far as finding that "/" is no regular file. */
    if (program < 0 || create_multi_link(attr) != -EBADF)
        return false;
    /* The change that made the filter match whole processes also began to refuse negative pids. */
    attr.pid = UINT32_MAX;
    return create_multi_link(attr) == -EINVAL;
}

static uint64_t cookie_of(const struct uprobe_request *request, const struct site *site)
{
    return COOKIE(site->address, request->build_id, request->turn, site->tag);
}

static int attach_multi(const struct uprobe_request *request, link_list *links)
{
    uint64_t offsets[SITES_MAX], cookies[SITES_MAX];
    uint32_t count = 0;

    VECTOR_FOREACH (site, &request->build->sites) {
        if (site_is_detail(site) != request->detail)
            continue;
        offsets[count] = site->offset;
        cookies[count++] = cookie_of(request, site);
    }
    if (count == 0)
        return 0;

    int link = create_multi_link((struct multi_link_attr){
        .program = request->program,
        .path = (uintptr_t)FD_PATH(request->file),
        .offsets = (uintptr_t)offsets,
        .cookies = (uintptr_t)cookies,
        .count = count,
        .pid = request->pid,
    });

    if (link < 0)
        return link;
    VECTOR_PUSH(links, link);
    return 0;
}

static int attach_perf(const struct uprobe_request *request, const struct site *site, int type)
{
    struct perf_event_attr attr = {
        .size = sizeof(attr),
        .type = type,
        .uprobe_path = (uintptr_t)FD_PATH(request->file),
        .probe_offset = site->offset,
    };
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie_of(request, site));
    /* The program runs on every CPU, whichever the event names. The link keeps the event. */
    AUTO_CLOSE int event = (int)syscall(SYS_perf_event_open, &attr, request->pid ?: -1,
                                        request->pid ? -1 : 0, -1, PERF_FLAG_FD_CLOEXEC);

    return event < 0 ? last_error()
                     : bpf_link_create(request->program, event, BPF_PERF_EVENT, &options);
}

int uprobe_attach(const struct uprobe_request *request, link_list *links)
{
    if (request->multi)
        return attach_multi(request, links);

    int type = uprobe_event_type();

    VECTOR_FOREACH (site, &request->build->sites) {
        if (site_is_detail(site) != request->detail)
            continue;

        int link = type < 0 ? type : attach_perf(request, site, type);

        if (link < 0)
            return link;
        VECTOR_PUSH(links, link);
    }
    return 0;
}
