/* Mono's decoders, on structures that are laid out in this process's own memory. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "runtimes/mono/mono.h"
#include "symbols/symbol_detail.h"
#include "tests/unit/fakes/machine.h"

#define AT(object) ((uint64_t)(uintptr_t) & (object))
#define CODE 0x1000
#define STACK 0x8000
#define RBX 3

/* One domain, with one method that is both compiled and interpreted. */
struct world {
    struct MonoClass klass;
    struct MonoType parameter;
    uint64_t signature[3], table[3], bucket, domains, list;
    struct MonoMethod method;
    struct MonoJitInfo info;
    struct InterpMethod interpreted;
    struct MonoJitInfoTableChunk chunk;
    struct MonoJitDomainInfo runtime;
    struct MonoDomain domain;
    uint16_t domain_count;
};

static void build_world(struct world *w)
{
    *w = (struct world){
        .klass = {.name = AT("Class"),
                  .name_space = AT("Space"),
                  .byval_arg = {AT(w->klass), .type = MONO_TYPE_CLASS}},
        .parameter = {AT(w->klass), .type = MONO_TYPE_SZARRAY, .byref = 1},
        .signature = {0, 1, AT(w->parameter)},
        .method = {.klass = AT(w->klass), AT(w->signature), AT("Run")},
        .info = {AT(w->method), .code_start = CODE, .code_size = 16, .has_arch_eh_info = 1},
        .interpreted = {AT(w->method), .jinfo = AT(w->info), .domain = AT(w->domain)},
        .chunk = {1, 1, CODE + 16, .data = {AT(w->info)}},
        .table = {AT(w->domain), 1, AT(w->chunk)},
        .bucket = AT(w->interpreted),
        .runtime.interp_code_hash = {.size = 1, .num_entries = 1, .table = AT(w->bucket)},
        .domain = {.jit_info_table = AT(w->table), .runtime_info = AT(w->runtime)},
        .domains = AT(w->domain),
        .list = AT(w->domains),
        .domain_count = 1,
    };
}

/* Each record must have that name. Returns how many there are. */
static size_t run_down(const struct world *w, int result, const char *name)
{
    CLEANUP(target_close)
    struct target target = {.id.pid = getpid(), .deadline = NEVER};
    struct mono_layout layout = {AT(w->list), AT(w->domain_count), .frames_on_stack = true,
                                 .has_arch_eh_info = true};
    struct sink sink = {.flags = RECORD_RUNDOWN, .bytes_max = MIB};
    struct build build = {};

    memcpy(build.layout, &layout, sizeof(layout));

    struct instance instance = {&build, .target = &target};

    assert_int_equal(mono_rundown(&instance, &sink) ?: mono_rundown_interpreted(&instance, &sink),
                     result);

    size_t count = sink.records.count;

    VECTOR_FOREACH (record, &sink.records)
        assert_string_equal(record->symbol->name, name);
    record_list_free(&sink.records);
    free(instance.state);
    return count;
}

TEST(mono_spells_a_namespace_of_any_length)
{
    struct world w;
    char space[3 * MONO_STRING_STEP] = "";

    build_world(&w);
    w.klass.name_space = AT(space);
    for (size_t length = 1; length < sizeof(space); length++) {
        space[length - 1] = (char)('a' + length % 26);

        AUTO_FREE char *name = xprintf("%s.Class:Run (%s.Class[]&)", space, space);

        assert_int_equal(run_down(&w, 0, name), 2);
    }
}

TEST(mono_survives_cyclic_huge_and_unmapped_structures)
{
    static const char name[] = "Space.Class:Run (Space.Class[]&)";
    struct world w;

#define DAMAGED(damage, result, count) \
    assert_int_equal((build_world(&w), (damage), run_down(&w, result, name)), count)
    DAMAGED(w.klass.nested_in = AT(w.klass), 0, 0);
    DAMAGED((w.parameter = (struct MonoType){AT(w.parameter), .type = MONO_TYPE_PTR}), 0, 0);
    DAMAGED(w.parameter.type = 0xff, 0, 0);
    DAMAGED(w.method.name = 8, 0, 0);
    DAMAGED(w.method.wrapper_type = 31, 0, 0);
    DAMAGED(w.signature[1] = UINT16_MAX, 0, 0);
    DAMAGED(w.info.from_aot = 1, 0, 1);
    DAMAGED(w.table[0] = 0, -EUCLEAN, 0);
    DAMAGED(w.table[1] = UINT32_MAX, -EUCLEAN, 0);
    DAMAGED(w.chunk.num_elements = MONO_CHUNK_SIZE + 1, -EUCLEAN, 0);
    DAMAGED(w.interpreted.next_jit_code_hash = AT(w.interpreted), -EUCLEAN, 1);
    DAMAGED(w.runtime.interp_code_hash.size = UINT32_MAX, -EUCLEAN, 1);
}

/* A second method, in a page of its own. Its MonoJitInfo will be next to the first one's. */
static struct {
    _Alignas(4096) struct MonoJitInfo info;
    struct world world;
    _Alignas(4096) struct InterpMethod method;
    long reads_left;
} late;

static void prepare_late_method(void)
{
    if (late.reads_left-- == 0) {
        late.info = late.world.info;
        late.method.jinfo = AT(late.info);
    }
}

TEST(mono_does_not_name_a_method_by_what_its_memory_held_before_it_was_prepared)
{
    struct world *w = &late.world;
    long moment = 0;

    do {
        build_world(w);

        struct MonoMethod other = {.klass = AT(w->klass), AT(w->signature), AT("Other")};

        late.info = (struct MonoJitInfo){AT(other)};
        late.method = (struct InterpMethod){AT(w->method), .domain = AT(w->domain)};
        w->interpreted.next_jit_code_hash = AT(late.method);
        w->runtime.interp_code_hash.num_entries++;
        late.reads_left = moment++;
        machine.before_real_read = prepare_late_method;
        assert_in_range(run_down(w, 0, "Space.Class:Run (Space.Class[]&)"), 2, 3);
        machine.before_real_read = NULL;
    } while (late.method.jinfo);
}

static struct machine_code no_code(const struct unwinding *unwinding, uint64_t address)
{
    return (struct machine_code){};
}

static bool all_is_code(const struct unwinding *unwinding, uint64_t address)
{
    return true;
}

/* The caller's frame, on a stack whose words count from 100; zero if there is none. */
static struct machine_frame step(const void *rules, size_t size, uint64_t offset)
{
    static const struct code_class class = {"mono", "jit", KIND_FUNCTION};
    static const uint64_t words[] = {100, 101, 102, 103, 104, 105};
    AUTO_BUFFER struct buffer details = {};
    struct unwinding unwinding = {
        .stack = {STACK, {(const char *)words, sizeof(words)}},
        .frame = {{[RBX] = 7, [REGISTER_SP] = STACK, [REGISTER_PC] = CODE + offset}, true},
        .code = no_code,
        .is_code = all_is_code,
    };

    symbol_detail_add(&details, DETAIL_FRAME, rules, size);

    struct symbol *symbol = symbol_new(&(struct symbol_parts){
        &class, "f", .name_length = 1, .details = details.data, details.size});
    bool stepped = mono_unwind(&unwinding, &(struct range){CODE, 0, symbol, 64});

    symbol_unref(symbol);
    return stepped ? unwinding.frame : (struct machine_frame){};
}

TEST(mono_follows_a_prologue_instruction_by_instruction)
{
    /* sub $24,%rsp; mov %rbx,8(%rsp); and an epilogue */
    static const char rules[] = "\x0c\x07\x08\x90\x01\x44\x0e\x20\x45\x83\x03\x1c\x0e\x08";
    static const uint64_t expected[][3] = {{0, 100, 7}, {4, 103, 7}, {9, 103, 101}, {60, 103, 101}};

    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        struct machine_frame caller = step(rules, strlen(rules), expected[i][0]);

        assert_int_equal(caller.registers[REGISTER_PC], expected[i][1]);
        assert_int_equal(caller.registers[RBX], expected[i][2]);
    }
    assert_int_equal(step("", 0, 9).registers[REGISTER_PC], 0);
    for (int round = 0; round < 20000; round++) {
        char damaged[sizeof(rules)];

        memcpy(damaged, rules, sizeof(rules));
        damaged[unit_random(sizeof(rules))] = (char)unit_random(256);
        assert_in_range(step(damaged, unit_random(sizeof(rules)), 9).registers[REGISTER_SP], 0,
                        STACK + 6 * sizeof(uint64_t));
    }
}
