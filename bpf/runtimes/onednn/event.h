/* What oneDNN's probes send. */
#pragma once

enum onednn_site {
    ONEDNN_REGISTER, /* payload: struct onednn_kernel */
    ONEDNN_NUMBERED, /* payload: unique_id, as a __s32, read under the lock that guards it */
};

struct onednn_layout {
    __u64 unique_id; /* link-time address of the counter that numbers kernels, or 0 */
};

/* The arguments of jit_utils::register_jit_code(). */
struct onednn_kernel {
    __u64 start, size;
    __u64 name_address;
    char name[256]; /* "" if its page was not in memory */
};
