/*
 * LuaJIT on arm64. Its interpreter is written in assembly, so all builds have the same
 * instructions, and those give the layout. A trace has no frame of its own: it runs in the
 * interpreter's, and leaves the frame pointer as that has set it.
 */
#include "arch/arm64/decoder.h"
#include "binary/stripped.h"
#include "runtimes/luajit/luajit.h"

#define WORD sizeof(uint64_t)
#define FRAME_RECORD 192 /* from the interpreter's stack pointer to its frame pointer */
#define REGISTER_GL 22   /* has the global_State */
#define SAVED_FIRST 19   /* this and the next registers lie below the frame pointer, downwards */
#define TRACE_OFFSET_MAX 4096
#define PLACES_BEFORE_MCODE 4

/* sub sp, sp, #208; stp x29, x30, [sp, #192]; add x29, sp, #192; stp x20, x19, [sp, #176] */
static const uint32_t save_registers[] = {0xd10343ff, 0xa90c7bfd, 0x910303fd, 0xa90b4ff4};
/* How BC_JLOOP gets a trace's code: ldr x27, [x28, #88] */
static const uint32_t load_mcode = 0xf9402f9b;

/* The traces fill an area. Each is followed by three instructions, and one for each exit. */
const struct luajit_stub_sizes luajit_stub_sizes = {.after_trace = 3 * INSTRUCTION_SIZE,
                                                    .per_snapshot = INSTRUCTION_SIZE};

/* BC_JLOOP begins by loading the vector of traces. */
static uint32_t find_trace_offset(const struct machine_code *code, uint64_t mcode_load)
{
    struct instruction load;

    for (uint64_t i = 1; i <= PLACES_BEFORE_MCODE; i++)
        if (decode_at(code, mcode_load - i * INSTRUCTION_SIZE, &load) &&
            load.operation == OP_LOAD && load.base == REGISTER_GL && load.size == WORD)
            return (uint32_t)load.value;
    return 0;
}

bool luajit_read_layout(struct elf_file *file, struct luajit_layout *ret)
{
    AUTO_VECTOR address_list places = {};
    struct elf_symbol interpreter;

    if (stripped_find_bytes(file, save_registers, sizeof(save_registers), &places) < 0 ||
        !places.count || stripped_function_at(file, places.items[0], &interpreter) < 0)
        return false;

    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &interpreter);

    *ret = (struct luajit_layout){interpreter.address, interpreter.size};
    EACH_INSTRUCTION (instruction, &code)
        if (instruction.word == load_mcode && !ret->trace)
            ret->trace = find_trace_offset(&code, instruction.address);
    return ret->trace && ret->trace < TRACE_OFFSET_MAX;
}

/*
 * All calls pass the procedure linkage table, which has no call frames to find it by. Its entry is
 * adrp x16, PAGE; ldr x17, [x16, #OFFSET]; add x16, x16, #OFFSET; br x17.
 */
int luajit_find_calls_through(struct elf_file *file, uint64_t pointer, address_list *sites)
{
    uint32_t offset = pointer & 0xfff;
    const uint32_t middle[] = {0xf9400211 | offset / (uint32_t)WORD << 10,
                               0x91000210 | offset << 10};
    AUTO_VECTOR address_list places = {};
    int r = stripped_find_bytes(file, middle, sizeof(middle), &places);

    VECTOR_FOREACH (place, &places) {
        AUTO_MACHINE_CODE struct machine_code code =
            elf_file_function_code(file, &(struct elf_symbol){.address = *place - INSTRUCTION_SIZE,
                                                              .size = INSTRUCTION_SIZE});
        struct instruction page;

        if (decode_at(&code, code.address, &page) && page.operation == OP_PAGE &&
            (uint64_t)page.value == pointer - offset)
            VECTOR_PUSH(sites, page.address);
    }
    return r;
}

/* It is not while the frame is made or taken down, nor under a trace, which takes more stack. */
bool luajit_has_plain_frame(const struct machine_frame *frame)
{
    return frame->registers[REGISTER_FP] - frame->registers[REGISTER_SP] == FRAME_RECORD;
}

bool luajit_unwind(struct unwinding *unwinding, const struct range *range)
{
    uint64_t *registers = unwinding->frame.registers, fp = registers[REGISTER_FP];

    if (fp < registers[REGISTER_SP] + FRAME_RECORD ||
        !unwinding_return_after_call(unwinding, fp + WORD))
        return false;
    stack_read(&unwinding->stack, fp, &registers[REGISTER_FP]);
    for (int i = SAVED_FIRST; i < REGISTER_FP; i++)
        stack_read(&unwinding->stack, fp - (i - SAVED_FIRST + 1) * WORD, &registers[i]);
    return true;
}
