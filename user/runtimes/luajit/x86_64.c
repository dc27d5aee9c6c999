/*
 * LuaJIT on x86-64. Its interpreter is written in assembly, so all builds have the same
 * instructions, and those give the layout. A trace has no frame of its own: it runs in the
 * interpreter's, and moves the stack pointer down by its `spadjust`.
 */
#include "arch/x86_64/decoder.h"
#include "binary/stripped.h"
#include "runtimes/luajit/luajit.h"
#include "symbols/symbol_detail.h"

#define WORD sizeof(uint64_t)
#define CFRAME_SIZE_JIT 96 /* from a trace's stack pointer, less `spadjust`, to the caller's */
#define TRACE_OFFSET_MAX 4096
#define HEAD_INSTRUCTIONS_MAX 1024

const struct luajit_stub_sizes luajit_stub_sizes = {.in_area_max = 2560};

/* Where the caller's registers are, in words below the return address. */
static const struct {
    int number, words;
} saved_registers[] = {{REGISTER_FP, 1}, {3, 2}, {15, 3}, {14, 4}, {12, 9}, {13, 10}};

/* In `pattern`, a question mark stands for any byte. */
static bool matches(const uint8_t *code, const char *pattern, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (pattern[i] != '?' && code[i] != (uint8_t)pattern[i])
            return false;
    return true;
}

/* The first place that matches, or NULL. */
static const uint8_t *find_pattern(const struct machine_code *code, const char *pattern,
                                   size_t size)
{
    for (size_t at = 0; at + size <= code->size; at++)
        if (matches(code->bytes + at, pattern, size))
            return code->bytes + at;
    return NULL;
}

#define FIND_PATTERN(code, pattern) find_pattern(code, pattern, sizeof(pattern) - 1)

/* How BC_JLOOP enters a trace. */
#define LOAD_TRACES "\x49\x8b\x8e" /* mov J->trace(DISPATCH), %rcx; the offset follows */
#define LOAD_MCODE "\x48\x8b\x04\xc1\x48\x8b\x40\x58\x48\x8b\x6c\x24\x10" /* and SAVE_L */
#define STORE_BASE_AND_L "\x49\x89\x96????\x49\x89\xae????"
#define SAVE_R12_R13_AND_JUMP "\x48\x83\xec\x10\x4c\x89\x64\x24\x10\x4c\x89\x6c\x24\x08\xff\xe0"
/* How C enters the interpreter: it pushes rbp, rbx, r15 and r14, and takes 40 bytes more. */
#define SAVE_REGISTERS "\x55\x53\x41\x57\x41\x56\x48\x83\xec\x28"
/* mov L->glref, DISPATCH; add $GG_G2DISP, DISPATCH; the constant follows */
#define SET_DISPATCH "\x4c\x8b\x75\x10\x49\x81\xc6"

bool luajit_read_layout(struct elf_file *file, struct luajit_layout *ret)
{
    AUTO_VECTOR address_list places = {};
    struct elf_symbol interpreter;
    int32_t from_dispatch, to_dispatch;

    if (stripped_find_bytes(file, LOAD_MCODE, sizeof(LOAD_MCODE) - 1, &places) < 0 ||
        places.count != 1 || stripped_function_at(file, places.items[0], &interpreter) < 0)
        return false;

    AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, &interpreter);
    const uint8_t *loop = FIND_PATTERN(&code, LOAD_TRACES
                                       "????" LOAD_MCODE STORE_BASE_AND_L SAVE_R12_R13_AND_JUMP),
                  *entry = FIND_PATTERN(&code, SET_DISPATCH "????");

    if (!loop || !entry || !FIND_PATTERN(&code, SAVE_REGISTERS))
        return false;
    memcpy(&from_dispatch, loop + strlen(LOAD_TRACES), sizeof(from_dispatch));
    memcpy(&to_dispatch, entry + strlen(SET_DISPATCH), sizeof(to_dispatch));
    *ret = (struct luajit_layout){interpreter.address, interpreter.size,
                                  (uint32_t)to_dispatch + (uint32_t)from_dispatch};
    return ret->trace < TRACE_OFFSET_MAX;
}

/* -EILSEQ if the function uses the pointer for anything but to call or jump. */
static int find_calls_in(const struct machine_code *function, uint64_t pointer, address_list *sites)
{
    struct decoder decoder;

    for (decoder_init(&decoder, function); decoder_next(&decoder);) {
        for (int i = 0; i < decoder.instruction.operand_count_visible; i++) {
            const ZydisDecodedOperand *operand = &decoder.operands[i];

            if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
                operand->mem.base != ZYDIS_REGISTER_RIP ||
                decoder.next + operand->mem.disp.value != pointer)
                continue;
            if (!decoder_is(&decoder, ZYDIS_MNEMONIC_CALL) &&
                !decoder_is(&decoder, ZYDIS_MNEMONIC_JMP))
                return -EILSEQ;
            VECTOR_PUSH(sites, decoder.address);
        }
    }
    return decoder_result(&decoder);
}

int luajit_find_calls_through(struct elf_file *file, uint64_t pointer, address_list *sites)
{
    AUTO_VECTOR function_list users = {};
    int r = stripped_users_of_address(file, pointer, &users);

    VECTOR_FOREACH (user, &users) {
        AUTO_MACHINE_CODE struct machine_code code = elf_file_function_code(file, user);

        r = r ?: find_calls_in(&code, pointer, sites);
    }
    return r;
}

/* No register tells. Where it is another frame, that leads to no return address. */
bool luajit_has_plain_frame(const struct machine_frame *frame)
{
    return true;
}

/* How far the instruction moves the stack pointer down. */
static int64_t stack_taken(const struct decoder *decoder)
{
    const ZydisDecodedOperand *to = decoder->operands, *from = to + 1;

    if (operand_register(to) != ZYDIS_REGISTER_RSP)
        return 0;
    if (decoder_is(decoder, ZYDIS_MNEMONIC_LEA))
        return -from->mem.disp.value;
    return decoder_is(decoder, ZYDIS_MNEMONIC_ADD) ? -from->imm.value.s : 0;
}

/*
 * A trace's head ends by storing its number as the `vmstate`, the first such store that it makes.
 */
static bool ends_head(const struct decoder *decoder)
{
    const ZydisDecodedOperand *to = decoder->operands, *from = to + 1;

    return decoder_is(decoder, ZYDIS_MNEMONIC_MOV) && to->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           to->mem.base == ZYDIS_REGISTER_R14 && to->size == 32 &&
           from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
}

/* Its tail is `add $spadjust, %rsp` and a jump. */
static bool is_at_last_jump(const struct machine_code *code, uint64_t pc, uint16_t spadjust)
{
    struct decoder decoder;

    decoder_init(&decoder, code);
    decoder.next = pc - (spadjust <= INT8_MAX ? 4 : 7);
    return decoder_next(&decoder) && decoder.next == pc && stack_taken(&decoder) == -spadjust &&
           decoder_next(&decoder) && decoder_is(&decoder, ZYDIS_MNEMONIC_JMP);
}

/* How much of `spadjust` is in force at the frame's instruction; negative if that is not known. */
static int64_t find_adjustment(const struct unwinding *unwinding, uint16_t spadjust)
{
    uint64_t pc = unwinding->frame.registers[REGISTER_PC];
    struct decoder decoder;

    if (!spadjust || !unwinding->frame.interrupted)
        return spadjust;

    struct machine_code code = unwinding->code(unwinding, pc);

    if (is_at_last_jump(&code, pc, spadjust))
        return 0;
    decoder_init(&decoder, &code);
    for (int i = 0; i < HEAD_INSTRUCTIONS_MAX && decoder_next(&decoder); i++) {
        /* A side trace begins with its parent's. */
        if (stack_taken(&decoder))
            return pc <= decoder.address ? spadjust - stack_taken(&decoder) : spadjust;
        if (ends_head(&decoder))
            return spadjust;
    }
    return -1;
}

/*
 * An exit stub does not know which trace it is leaving, so it has no detail and the stack is cut.
 */
bool luajit_unwind(struct unwinding *unwinding, const struct range *range)
{
    uint16_t spadjust;

    if (!symbol_detail_read(range->symbol, DETAIL_FRAME, &spadjust, sizeof(spadjust)))
        return false;

    int64_t adjustment = find_adjustment(unwinding, spadjust);
    uint64_t slot = unwinding->frame.registers[REGISTER_SP] + adjustment + CFRAME_SIZE_JIT - WORD;

    if (adjustment < 0 || !unwinding_return_after_call(unwinding, slot))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(saved_registers); i++)
        stack_read(&unwinding->stack, slot - saved_registers[i].words * WORD,
                   &unwinding->frame.registers[saved_registers[i].number]);
    return true;
}
