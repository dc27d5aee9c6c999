/* CPython's decoders, on damaged input and on objects laid out in this process's own memory. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "runtimes/cpython/cpython.h"
#include "symbols/symbol_detail.h"

#define BYTES(text) ((struct cursor){text, sizeof(text) - 1})

TEST(cpython_lines_follow_each_form_of_entry)
{
    /* The same line; the next; none; 65 on, without columns; 2 back, in the long form. */
    struct cursor table = BYTES("\x81\x00\xd8\x04\x05\xf8\xe8\x42\x02\xf0\x05\x00\x01\x01");
    static const uint32_t lines[] = {10, 10, 11, 0, 76, 74, 0};

    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        assert_int_equal(cpython_line(table, 10, i), lines[i]);
    assert_int_equal(cpython_line(BYTES("\xe8\x42"), 10, 0), 0);
}

TEST(cpython_strings_of_each_width_become_utf8)
{
    AUTO_FREE char *latin1 = cpython_utf8(BYTES("a\xf6"), 1);
    AUTO_FREE char *escaped = cpython_utf8(BYTES("\x70\x65\xff\xdc"), 2);
    AUTO_FREE char *wide = cpython_utf8(BYTES("\xb7\x0b\x02\x00"), 4);
    AUTO_FREE char *damaged = cpython_utf8(BYTES("abcdefg"), 7);

    assert_string_equal(latin1, "a\u00f6");
    assert_string_equal(escaped, "\u6570\xff");
    assert_string_equal(wide, "\U00020bb7");
    assert_string_equal(damaged, "");
}

TEST(cpython_traces_of_random_micro_ops_keep_their_spans_within_the_code)
{
    static const char *const names[] = {"_PUSH_FRAME", "_RETURN_VALUE", "_EXIT_TRACE",
                                        "_DEOPT",      "_SET_IP",       "\xff"};
    AUTO_FREE struct stencils *stencils =
        must_have(calloc(1, sizeof(*stencils) + ARRAY_SIZE(names) * sizeof(struct stencil)));
    AUTO_FREE struct cpython_copy *copy = NEW(struct cpython_copy);
    struct build build = {.data = stencils};
    CLEANUP(cpython_forget_stubs) struct instance instance = {&build};
    size_t split = 0;

    for (; stencils->count < ARRAY_SIZE(names); stencils->count++) {
        strcpy(stencils->items[stencils->count].name, names[stencils->count]);
        stencils->items[stencils->count].size = 200 * stencils->count;
    }
    for (int round = 0; round < 2000; round++) {
        struct sink sink = {.bytes_max = MIB};
        uint64_t codes[8];

        copy->header = (struct cpython_header){4096, 4096, 4096, .uops = unit_random(9),
                                               .exits = unit_random(ARRAY_SIZE(codes))};
        copy->used = 256;
        copy->code_count = 1 + unit_random(2);
        copy->codes[0].linetable = (struct cpython_text){unit_random(300), unit_random(100)};
        for (size_t i = 0; i < copy->used; i++)
            copy->data[i] = i >= 64 ? unit_random(256) : i % 2 && i % 8 != 3 ? 0 : unit_random(7);
        cpython_load(&instance, copy, &sink, codes);
        VECTOR_FOREACH (record, &sink.records) {
            struct cursor parts = record->symbol ? symbol_detail_find(record->symbol, DETAIL_PARTS)
                                                 : (struct cursor){};

            for (struct span part = {}; span_next(&parts, &part); split++)
                assert_true(part.offset + part.size <= record->size);
        }
        record_list_free(&sink.records);
    }
    assert_true(split > 100);
}

TEST(cpython_rundown_ends_on_a_list_that_is_a_circle)
{
    static uint64_t runtime, interpreter[512], executor[16];
    CLEANUP(target_close)
    struct target target = {.id.pid = getpid(), .deadline = NEVER};
    struct build build = {.sites.count = 1};
    CLEANUP(cpython_forget_stubs) struct instance instance = {&build, .target = &target};
    struct sink sink = {.bytes_max = MIB, .flags = RECORD_RUNDOWN};

    *(struct cpython_layout *)build.layout =
        (struct cpython_layout){(uintptr_t)&runtime, 14, .Interpreter.size = sizeof(interpreter),
                                .Executor = {36, 72, 88, 96, 100, 104, 112, 120, 128, 24, 15}};
    runtime = interpreter[0] = (uintptr_t)interpreter;
    interpreter[100] = executor[9] = (uintptr_t)executor;
    executor[3] = (uintptr_t)(executor + 16);
    executor[4] = 1 << 16;
    executor[12] = 2ULL << 32;
    executor[13] = executor[14] = executor[15] = 4096;
    target_cache(&target, true);
    assert_int_equal(cpython_rundown(&instance, &sink), 0);
    assert_int_equal(sink.records.count, 0);
    assert_int_equal(sink.skipped, 1);
}
