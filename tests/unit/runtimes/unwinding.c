/* Steps from small samples: code in the shapes that the runtimes emit, registers and a stack. */
#include "tests/unit/unit.h"

#include "runtimes/hotspot/hotspot.h"
#include "symbols/symbol_detail.h"

#define STACK 0x70000
#define SLOT(n) (STACK + 8 * (n))
#define CALLER_FP 0x70f00

enum {
    CALLER = 0x1000,
    BYSTANDER = 0x2000, /* whose return addresses are left over on the stack */
    CARRIER = 0x3000,
    LEAF = 0x4000,
    THAW = 0x5000,
    RETURNS = 5, /* past the call with which the first three begin */
};

static const struct code_class method = {"hotspot", "c2", KIND_FUNCTION},
                               stub = {"hotspot", "stub", KIND_STUB};

struct sample {
    struct unwinding unwinding;
    VECTOR(struct range) ranges;
    const char *codes[8];
    uint64_t stack[32];
};

static const struct range *find(const struct unwinding *unwinding, uint64_t address)
{
    VECTOR_FOREACH (range, &CONTAINER_OF(unwinding, struct sample, unwinding)->ranges)
        if (address - range->start < range->size)
            return range;
    return NULL;
}

static struct machine_code code_at(const struct unwinding *unwinding, uint64_t address)
{
    struct sample *sample = CONTAINER_OF(unwinding, struct sample, unwinding);
    const struct range *range = find(unwinding, address);
    const char *code = range ? sample->codes[range - sample->ranges.items] : NULL;

    return code ? (struct machine_code){(uint8_t *)code, range->size, range->start}
                : (struct machine_code){};
}

static bool is_code(const struct unwinding *unwinding, uint64_t address)
{
    return find(unwinding, address) != NULL;
}

static void add(struct sample *sample, uint64_t start, const char *code, uint32_t size,
                struct symbol_parts parts)
{
    parts.name_length = strlen(parts.name);
    sample->codes[sample->ranges.count] = code;
    VECTOR_PUSH(&sample->ranges,
                (struct range){.start = start, .size = size, .symbol = symbol_new(&parts)});
}

#define ADD(sample, start, code, ...) \
    add(sample, start, code, sizeof(code) - 1, (struct symbol_parts){__VA_ARGS__})

static void sample_init(struct sample *sample)
{
    static const char calls[] = "\xe8\0\1\0\0\xf4"; /* call; hlt */

    *sample = (struct sample){
        {find, code_at, is_code, {STACK, {(char *)sample->stack, sizeof(sample->stack)}}}};
    ADD(sample, CALLER, calls, &method, "void A.caller()", .frame_size = 32);
    ADD(sample, BYSTANDER, calls, &method, "void A.bystander()", .frame_size = 32);
    ADD(sample, CARRIER, calls, &method, "void jdk.internal.vm.Continuation.run()",
        .frame_size = 32);
    for (size_t i = 0; i < ARRAY_SIZE(sample->stack); i++)
        sample->stack[i] = BYSTANDER + RETURNS;
}

static void sample_free(struct sample *sample)
{
    VECTOR_FOREACH (range, &sample->ranges)
        symbol_unref(range->symbol);
    free(sample->ranges.items);
    unwinding_free(&sample->unwinding);
}

static struct unwinding *stop_at(struct sample *sample, uint64_t pc, uint64_t sp, uint64_t fp)
{
    sample->unwinding.frame = (struct machine_frame){
        {[REGISTER_PC] = pc, [REGISTER_SP] = sp, [REGISTER_FP] = fp}, .interrupted = true};
    return &sample->unwinding;
}

static bool leave_java(struct unwinding *unwinding)
{
    return hotspot_unwind(unwinding, find(unwinding, frame_address(&unwinding->frame)));
}

static void assert_at(const struct unwinding *unwinding, uint64_t pc, uint64_t sp, bool skipped)
{
    assert_int_equal(unwinding->frame.registers[REGISTER_PC], pc);
    assert_int_equal(unwinding->frame.registers[REGISTER_SP], sp);
    assert_int_equal(unwinding->frame.registers[REGISTER_FP], CALLER_FP);
    assert_int_equal(unwinding->skipped, skipped);
}

static const char compiled[] = "\x89\x84\x24\0\xc0\xfe\xff" /*  0: mov [rsp-0x14000], eax */
                               "\x55"                       /*  7: push rbp */
                               "\x48\x83\xec\x10"           /*  8: sub rsp, 16 */
                               "\xe8\x06\0\0\0"             /* 12: call 23 */
                               "\x48\x83\xc4\x10"           /* 17: add rsp, 16 */
                               "\x5d"                       /* 21: pop rbp */
                               "\xc3"                       /* 22: ret */
                               "\xe9\0\0\1\0";              /* 23: jmp to an adapter */

TEST(a_compiled_method_is_left_from_each_instruction_and_from_the_stub_at_its_end)
{
    static const struct {
        int offset, slot;
        uint64_t fp;
    } stops[] = {{0, 9, CALLER_FP}, {7, 9, CALLER_FP}, {8, 8, CALLER_FP},  {12, 6, 1},
                 {17, 6, 1},        {21, 8, 1},        {22, 9, CALLER_FP}, {23, 5, 1}};
    CLEANUP(sample_free) struct sample sample;

    sample_init(&sample);
    ADD(&sample, LEAF, compiled, &method, "void A.leaf()", .frame_size = 32);
    sample.stack[5] = LEAF + 17;
    sample.stack[8] = CALLER_FP;
    sample.stack[9] = CALLER + RETURNS;
    for (size_t i = 0; i < ARRAY_SIZE(stops); i++) {
        assert_true(
            leave_java(stop_at(&sample, LEAF + stops[i].offset, SLOT(stops[i].slot), stops[i].fp)));
        assert_at(&sample.unwinding, CALLER + RETURNS, SLOT(10), false);
    }
}

TEST(a_stub_is_left_by_its_instructions_and_not_by_an_old_return_address)
{
    /* mulsd xmm0, xmm0; add rsp, 16; pop rbx; pop rbp; ret */
    static const char sine[] = "\xf2\x0f\x59\xc0\x48\x83\xc4\x10\x5b\x5d\xc3";
    CLEANUP(sample_free) struct sample sample;

    sample_init(&sample);
    ADD(&sample, LEAF, sine, &stub, "StubRoutines (1)");
    sample.stack[3] = CALLER_FP;
    sample.stack[4] = CALLER + RETURNS;
    assert_true(leave_java(stop_at(&sample, LEAF, SLOT(0), SLOT(3))));
    assert_at(&sample.unwinding, CALLER + RETURNS, SLOT(5), false);
}

TEST(a_stack_is_cut_at_java_code_of_which_there_is_no_copy)
{
    CLEANUP(sample_free) struct sample sample;

    sample_init(&sample);
    add(&sample, LEAF, NULL, 64, (struct symbol_parts){&stub, "StubRoutines (1)"});
    assert_false(leave_java(stop_at(&sample, LEAF + 9, SLOT(0), SLOT(3))));
}

TEST(a_return_barrier_leads_to_the_carrier_with_a_gap)
{
    CLEANUP(sample_free) struct sample sample;
    CLEANUP(buffer_free) struct buffer details = {};
    AUTO_VECTOR span_list stubs = {};

    VECTOR_PUSH(&stubs, (struct span){16, 16, .text = "cont_returnBarrier"});
    symbol_detail_add_spans(&details, DETAIL_STUBS, &stubs);
    sample_init(&sample);
    ADD(&sample, LEAF, compiled, &method, "void A.leaf()", .frame_size = 32);
    add(&sample, THAW, NULL, 64,
        (struct symbol_parts){&stub, "StubRoutines (continuation stubs)", .details = details.data,
                              .details_size = details.size});
    sample.stack[3] = THAW + 16;
    sample.stack[14] = CALLER_FP;
    sample.stack[15] = CARRIER + RETURNS;
    assert_true(leave_java(stop_at(&sample, LEAF + 17, SLOT(0), 1)));
    assert_at(&sample.unwinding, CARRIER + RETURNS, SLOT(16), true);
}

TEST(a_builtin_with_no_frame_keeps_its_caller)
{
    /* cmp rax, rbx; jne +1; ret; xor eax, eax; ret */
    static const char equal[] = "\x48\x39\xd8\x75\x01\xc3\x31\xc0\xc3";
    CLEANUP(sample_free) struct sample sample;

    sample_init(&sample);
    ADD(&sample, LEAF, equal, &stub, "Builtins_StringEqual");
    sample.stack[0] = CALLER + RETURNS;
    assert_true(unwinding_step_plainly(stop_at(&sample, LEAF, SLOT(0), CALLER_FP), false));
    assert_at(&sample.unwinding, CALLER + RETURNS, SLOT(1), false);
}

TEST(the_jump_of_a_switch_is_not_taken_for_a_tail_call)
{
    /*
     * push rbp; mov rbp, rsp; push rax; jmp rax; and a case that only that reaches: nop; jmp back
     */
    static const char loop[] = "\x55\x48\x89\xe5\x50\xff\xe0\x90\xeb\xfb";
    CLEANUP(sample_free) struct sample sample;

    sample_init(&sample);
    ADD(&sample, LEAF, loop, &method, "scan");
    sample.stack[0] = BYSTANDER + RETURNS;
    sample.stack[1] = CALLER_FP;
    sample.stack[2] = CALLER + RETURNS;
    assert_true(unwinding_step_plainly(stop_at(&sample, LEAF + 7, SLOT(0), SLOT(1)), false));
    assert_at(&sample.unwinding, CALLER + RETURNS, SLOT(3), true);
}

TEST(a_frame_pointer_that_passes_over_a_return_address_leaves_a_gap)
{
    CLEANUP(sample_free) struct sample sample;

    sample_init(&sample);
    add(&sample, LEAF, NULL, 64, (struct symbol_parts){&stub, "unknown"});
    sample.stack[4] = CALLER_FP;
    sample.stack[5] = CALLER + RETURNS;
    assert_true(unwinding_step_plainly(stop_at(&sample, LEAF, SLOT(0), SLOT(4)), false));
    assert_at(&sample.unwinding, CALLER + RETURNS, SLOT(6), true);
}
