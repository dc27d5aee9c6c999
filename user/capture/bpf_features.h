/*
 * What the programs need of the kernel's BPF. Each feature is tried, since a version says little:
 * RHEL 9 calls itself 5.14, and has the BPF of later releases.
 */
#pragma once

#include <bpf/libbpf.h>

#include "base/log.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

/* Names all that are missing. It needs the privileges to load a program. */
int bpf_features_check(struct reason *reason);

/*
 * For opening any of our objects. Without the path, libbpf looks among the modules for a type that
 * this kernel lacks, and before 1.3 it then fails unless it has CAP_SYS_ADMIN.
 */
static inline struct bpf_object_open_opts bpf_features_open_options(void)
{
    return (struct bpf_object_open_opts){sizeof(struct bpf_object_open_opts),
                                         .btf_custom_path = BTF_PATH};
}
