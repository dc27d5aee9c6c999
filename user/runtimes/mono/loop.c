/* The interpreter's methods in call stacks, where each is a frame of one native function. */
#include "binary/debug_file.h"
#include "runtimes/mono/mono.h"

#define LOOP "interp_exec_method_full"

static int find_frame_register(struct elf_file *file, const struct mono_layout *layout,
                               const struct elf_symbol *loop)
{
    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, loop);

    return layout->frames_on_stack ? arch_argument_register(&code) : arch_dispatch_register(&code);
}

void mono_inspect_loop(struct elf_file *file, struct build *build)
{
    struct mono_layout *layout = (void *)build->layout;
    struct elf_symbol loop;
    int r = mono_find_function(file, LOOP, "ret.vt: more values on stack: %d", &loop)
                ?: find_frame_register(file, layout, &loop);

    if (r < 0)
        r = debug_file_register(file, LOOP, layout->frames_on_stack ? "frame" : "ip", &loop);
    if (r < 0) {
        reason_set(&build->advice,
                   "call stacks do not show interpreted methods, since this build's code does not "
                   "tell where the interpreter keeps its frame; install its debug package (on "
                   "Debian mono-runtime-dbg, or libmonosgen-2.0-1-dbg for the library)");
        return;
    }
    layout->loop_start = loop.address;
    layout->loop_size = loop.size;
    layout->loop_register = r;
    if (!layout->frames_on_stack)
        reason_set(&build->advice,
                   "under --interpreter a call stack ends at the innermost interpreted method, "
                   "since this version keeps that method's callers off the native stack");
}

bool mono_read_native_frame(struct unwinding *unwinding, const struct build *build,
                            uint64_t address, const struct machine_frame *frame)
{
    const struct mono_layout *layout = mono_layout_of(build);
    const uint64_t *caller = unwinding->frame.registers;
    uint64_t key = frame->registers[layout->loop_register];

    if (address - layout->loop_start >= layout->loop_size)
        return true;
    /*
     * A caller makes the InterpFrame among its own variables. In a prologue or an epilogue the
     * register is the caller's, and would name that twice.
     */
    if (layout->frames_on_stack &&
        (key == caller[layout->loop_register] || key < caller[REGISTER_SP] ||
         !stack_read(&unwinding->stack, MONO_FIELD(key, InterpFrame, imethod), &key)))
        return true;
    unwinding->method_key = key;
    /* To go on past frames on the heap would drop their methods in silence. */
    return layout->frames_on_stack;
}
