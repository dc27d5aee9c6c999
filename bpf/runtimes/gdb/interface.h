/* GDB's JIT interface, as its manual declares it. */
#pragma once

enum jit_action {
    JIT_NOACTION,
    JIT_REGISTER_FN,
    JIT_UNREGISTER_FN,
};

struct jit_code_entry {
    __u64 next_entry, prev_entry;
    __u64 symfile_addr, symfile_size;
};

struct jit_descriptor {
    __u32 version, action_flag;
    __u64 relevant_entry, first_entry;
};

struct gdb_layout {
    __u64 descriptor; /* at link time */
    __u64 is_erlang;  /* Erlang's objects are not ELF */
};
