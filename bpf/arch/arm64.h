/* The registers that a program sees, and Arm's calling convention. */
#pragma once

/* The kernel's struct user_pt_regs, with which its pt_regs begins. */
struct registers {
    __u64 x[31], sp, pc, pstate;
};

#define REGISTER_ARGUMENTS 8
/*
 * How many arguments the address takes up at which a function is to put a large result: it is x8.
 */
#define RESULT_ADDRESS_ARGUMENTS 0

#define register_pc(regs) ((regs)->pc)
#define register_result(regs) ((regs)->x[0])
#define register_sp(regs) ((regs)->sp)
#define register_fp(regs) ((regs)->x[29])
#define register_java_thread(regs) ((regs)->x[28])
#define register_v8_bytecode_array(regs) ((regs)->x[20])
#define register_v8_bytecode_offset(regs) ((regs)->x[19])

/*
 * Where a JavaThread has its _cont_entry, by the first 8 bytes of HotSpot's return barrier; or 0.
 * That begins with ldr x8, [x28, #OFFSET].
 */
#define hotspot_entry_offset(code)                                                 \
    ({                                                                             \
        __u64 code_ = (code);                                                      \
        (code_ & 0xffc003ff) == 0xf9400388 ? (__u32)(code_ >> 10 & 0xfff) * 8 : 0; \
    })

struct thread_struct___arm64 {
    struct {
        unsigned long tp_value;
    } uw;
} __attribute__((preserve_access_index));

struct task_struct___arm64 {
    struct thread_struct___arm64 thread;
} __attribute__((preserve_access_index));

/*
 * The thread register as the kernel last saved it. It points to the end of what pthread_self()
 * gives, a block whose size depends on the C library, and so is above the thread's stack too.
 */
#define THREAD_BLOCK_SIZE_MAX 4096
#define task_thread_pointer(task) \
    BPF_CORE_READ((struct task_struct___arm64 *)(task), thread.uw.tp_value)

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
        __u64 slot = saved->sp + sizeof(value) * (n - REGISTER_ARGUMENTS);

        bpf_probe_read_user(&value, sizeof(value), (void *)slot);
        return value;
    }
    value = saved->x[n];
    asm volatile("" : "+r"(value));
    return value;
}

#define REGISTERS_CALLEE_SAVED 10

/* Those that a call leaves as they are. `n` must be a constant, as above. */
static __always_inline __u64 register_callee_saved(const struct registers *regs, int n)
{
    return ((const volatile struct registers *)regs)->x[19 + n];
}

/* At a function's return, by when it has no signature. */
#define register_return_address(regs) ((regs)->x[30])
