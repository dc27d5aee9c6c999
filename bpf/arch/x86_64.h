/* The registers that a program sees, and the System V calling convention. */
#pragma once

/* The kernel's struct pt_regs, whose order is part of the ptrace ABI. */
struct registers {
    __u64 r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi, orig_rax;
    __u64 rip, cs, eflags, rsp, ss;
};

#define ARCH_PAGE_SHIFT 12
#define REGISTER_ARGUMENTS 6
/* How many arguments the address takes up at which a function is to put a large result. */
#define RESULT_ADDRESS_ARGUMENTS 1

#define register_pc(regs) ((regs)->rip)
#define register_result(regs) ((regs)->rax)
#define register_sp(regs) ((regs)->rsp)
#define register_fp(regs) ((regs)->rbp)
#define register_java_thread(regs) ((regs)->r15)
#define register_v8_bytecode_array(regs) ((regs)->r12)
#define register_v8_bytecode_offset(regs) ((regs)->r9)

/*
 * Where a JavaThread has its _cont_entry, by the first 8 bytes of HotSpot's return barrier; or 0.
 * That begins with mov OFFSET(%r15),%rsp.
 */
#define hotspot_entry_offset(code)                                 \
    ({                                                             \
        __u64 code_ = (code);                                      \
        (code_ & 0xffffff) == 0xa78b49 ? (__u32)(code_ >> 24) : 0; \
    })

struct thread_struct___x86 {
    unsigned long fsbase;
} __attribute__((preserve_access_index));

struct task_struct___x86 {
    struct thread_struct___x86 thread;
} __attribute__((preserve_access_index));

/* What pthread_self() gives. */
#define THREAD_BLOCK_SIZE_MAX 0
#define task_thread_pointer(task) BPF_CORE_READ((struct task_struct___x86 *)(task), thread.fsbase)

/*
 * Integer argument `n`, from 0, at a function's entry. `n` must be a constant. The barriers keep
 * the compiler from merging loads into one through a moved context pointer, which the verifier
 * refuses.
 */
static __always_inline __u64 register_argument(const struct registers *regs, int n)
{
    const volatile struct registers *saved = regs;
    __u64 value = 0;

    if (n >= REGISTER_ARGUMENTS) {
        __u64 slot = saved->rsp + sizeof(value) * (n - REGISTER_ARGUMENTS + 1);

        bpf_probe_read_user(&value, sizeof(value), (void *)slot);
        return value;
    }
    value = n == 0   ? saved->rdi
            : n == 1 ? saved->rsi
            : n == 2 ? saved->rdx
            : n == 3 ? saved->rcx
            : n == 4 ? saved->r8
                     : saved->r9;
    asm volatile("" : "+r"(value));
    return value;
}

#define REGISTERS_CALLEE_SAVED 6

/* Those that a call leaves as they are. `n` must be a constant, as above. */
static __always_inline __u64 register_callee_saved(const struct registers *regs, int n)
{
    return ((const volatile __u64 *)regs)[n]; /* they come first */
}

/* At a function's entry, and at its return. */
static __always_inline __u64 register_return_address(const struct registers *regs)
{
    __u64 address = 0;

    bpf_probe_read_user(&address, sizeof(address), (void *)regs->rsp);
    return address;
}
