#include "capture/bpf_features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/buffer.h"

static const struct {
    const char *name;
    enum bpf_func_id id;
} helpers[] = {
    {"bpf_ringbuf_reserve", BPF_FUNC_ringbuf_reserve},
    {"bpf_get_attach_cookie", BPF_FUNC_get_attach_cookie},
    {"bpf_loop", BPF_FUNC_loop},
    {"bpf_find_vma", BPF_FUNC_find_vma},
};

/* A kernel that has no such filter ignores it, and one that has refuses to take both ids. */
static bool has_task_filter(void)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    union bpf_iter_link_info both = {.task = {.tid = 1, .pid = 1}};
    LIBBPF_OPTS(bpf_prog_load_opts, loading, .expected_attach_type = BPF_TRACE_ITER,
                .attach_btf_id = libbpf_find_vmlinux_btf_id("task_vma", BPF_TRACE_ITER));
    LIBBPF_OPTS(bpf_link_create_opts, linking, .iter_info = &both, .iter_info_len = sizeof(both));
    AUTO_CLOSE int program = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "Dual MIT/GPL", return_zero,
                                           ARRAY_SIZE(return_zero), &loading);
    AUTO_CLOSE int link =
        program < 0 ? -ENOSYS : bpf_link_create(program, 0, BPF_TRACE_ITER, &linking);

    return link == -EINVAL;
}

static void add_missing(struct buffer *missing, const char *name)
{
    buffer_add_text(missing, missing->size ? ", " : "");
    buffer_add_text(missing, name);
}

int bpf_features_check(struct reason *reason)
{
    AUTO_BUFFER struct buffer missing = {};

    libbpf_set_print(NULL);
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_KPROBE, NULL) <= 0)
        return refuse(
            reason, -EACCES,
            "the kernel loads no BPF program for probes; it needs CONFIG_BPF_EVENTS=y, no "
            "lockdown of confidentiality, and bpf() allowed by seccomp and SELinux");
    for (size_t i = 0; i < ARRAY_SIZE(helpers); i++)
        if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, helpers[i].id, NULL) <= 0)
            add_missing(&missing, helpers[i].name);
    if (!has_task_filter())
        add_missing(&missing, "iterators over one task's mappings");
    if (!missing.size)
        return 0;
    return refuse(reason, -ENOSYS,
                  "the kernel lacks %.*s; boot Linux 6.1 or later, or an older one with its BPF",
                  (int)missing.size, missing.data);
}
