/* V8's decoders, on objects that are laid out by hand in this process's own memory. */
#include "tests/unit/unit.h"

#include "base/clock.h"
#include "runtimes/v8/v8.h"

#define HEAP_WORDS 16384

static const struct v8_layout layout = {
    .Map.instance_type = 12,
    .String = {12, 16, 16, 24, 16, 24, 16, 16, 24},
};

static uint64_t heap[HEAP_WORDS];
static size_t heap_used;

static struct target self(void)
{
    return (struct target){.id.pid = getpid(), .deadline = NEVER};
}

static uint64_t *words_of(uint64_t object)
{
    return (uint64_t *)(object - V8_HEAP_OBJECT_TAG);
}

static uint64_t string(uint64_t type, uint64_t length, uint64_t a, uint64_t b)
{
    uint64_t *map = &heap[heap_used += 6] - 6, *object = map + 2;

    assert_true(heap_used < HEAP_WORDS);
    map[1] = type << 32;
    memcpy(object, (uint64_t[]){(uint64_t)map + V8_HEAP_OBJECT_TAG, length << 32, a, b}, 32);
    return (uint64_t)object + V8_HEAP_OBJECT_TAG;
}

static uint64_t latin1(const char *text)
{
    return string(V8_EXTERNAL | V8_ONE_BYTE, strlen(text), 0, (uint64_t)text);
}

static uint64_t cons(uint64_t first, uint64_t second)
{
    return string(V8_CONS, (words_of(first)[1] + words_of(second)[1]) >> 32, first, second);
}

/* NULL if it should be refused. */
static void assert_regexp(uint64_t pattern, const char *expected)
{
    CLEANUP(target_close) struct target target = self();
    AUTO_FREE struct v8_copy *copy = NEW(struct v8_copy);
    AUTO_BUFFER struct buffer name = {};

    v8_copy_regexp(&(struct v8_copier){&target, &layout, copy}, pattern, 0);
    assert_int_equal(copy->names.complete, expected != NULL);
    v8_spell_regexp(&layout, &copy->names, &name);
    buffer_add(&name, "", 1);
    if (expected)
        assert_string_equal(name.data + strlen("RegExp:"), expected);
}

TEST(v8_strings_of_each_shape_are_read)
{
    uint64_t lead = string(V8_SEQUENTIAL, 2, 0xd83d4e16, 0), trail = string(0, 1, 0xde00, 0);
    uint64_t rope = cons(cons(latin1("caf\xe9 "), lead), cons(trail, latin1("!?")));
    const uint64_t resource[] = {0, (uint64_t) "cached"};

    assert_regexp(rope, "caf\u00e9 \u4e16\U0001f600!?");
    assert_regexp(string(V8_THIN, 10, rope, 0), "caf\u00e9 \u4e16\U0001f600!?");
    assert_regexp(string(V8_SLICED, 4, rope, 3ULL << V8_SMI_SHIFT), "\u00e9 \u4e16\ufffd");
    assert_regexp(trail, "\ufffd");
    assert_regexp(string(V8_EXTERNAL | V8_ONE_BYTE | V8_UNCACHED, 6, (uint64_t)resource, 0),
                  "cached");
}

TEST(v8_strings_that_are_cyclic_bottomless_or_unmapped_are_refused)
{
    uint64_t thin = string(V8_THIN, 1, 0, 0), loop = cons(latin1("a"), latin1("b"));
    uint64_t deep = latin1("a");

    words_of(thin)[2] = thin;
    assert_regexp(thin, NULL);
    words_of(loop)[2] = loop;
    assert_regexp(loop, NULL);
    for (int i = 0; i < V8_STRING_DEPTH; i++)
        deep = cons(deep, latin1("b"));
    assert_regexp(deep, NULL);
    assert_regexp(string(V8_SLICED, 3, latin1("abc"), 1ULL << V8_SMI_SHIFT), NULL);
    assert_regexp(string(V8_EXTERNAL, INT32_MAX, 0, V8_WORD), NULL);
    assert_regexp(V8_HEAP_OBJECT_TAG, NULL);
}

/* The expected texts are what `new RegExp(pattern).source` gives. */
TEST(v8_patterns_are_escaped_once)
{
    assert_regexp(latin1(""), "(?:)");
    assert_regexp(latin1("a/[/]\\/\\\\/\n\\\n"), "a\\/[/]\\/\\\\\\/\\n\\n");
    assert_regexp(latin1("a\\/[/]\\n"), "a\\/[/]\\n");
}

TEST(wasm_names_stay_within_their_module_whatever_its_damage)
{
    static const char whole[] = "\0asm\1\0\0\0"
                                "\0\3\1x?"
                                "\0\24\4name\0\2\1m\1\11\2\0\1f\5\3ghi";
    CLEANUP(target_close) struct target target = self();

    for (int round = 0; round < 5000; round++) {
        AUTO_VECTOR wasm_name_list names = {};
        char bytes[sizeof(whole)];
        size_t size = sizeof(whole) - 1 - (round ? unit_random(3) : 0);

        memcpy(bytes, whole, sizeof(whole));
        if (round)
            bytes[unit_random(size)] = (char)unit_random(256);
        wasm_read_names(&target, (struct v8_range){(uint64_t)bytes, size}, &names);
        VECTOR_FOREACH (name, &names)
            assert_true((size_t)name->offset + name->length <= size);
        if (round == 0) {
            assert_int_equal(names.count, 2);
            assert_int_equal(names.items[1].index, 5);
            assert_memory_equal(bytes + names.items[1].offset, "ghi", names.items[1].length);
        }
    }
}
