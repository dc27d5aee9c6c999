#include "tests/unit/unit.h"

#include "base/clock.h"
#include "runtimes/hotspot/hotspot.h"
#include "tests/unit/fakes/machine.h"

#define AT(object) ((uint64_t)(uintptr_t) & (object))

/* NULL if it should be refused. */
static void assert_spelled(const char *class, const char *method, const char *signature,
                           const char *expected)
{
    AUTO_FREE struct hotspot_blob *blob = NEW(struct hotspot_blob);
    AUTO_BUFFER struct buffer name = {};

    blob->lengths[HOTSPOT_CLASS] = strlen(class);
    blob->lengths[HOTSPOT_METHOD] = strlen(method);
    blob->lengths[HOTSPOT_SIGNATURE] = strlen(signature);
    stpcpy(stpcpy(stpcpy(blob->text, class), method), signature);
    assert_int_equal(hotspot_spell(blob, &name) == 0, expected != NULL);
    buffer_add(&name, "", 1);
    if (expected)
        assert_string_equal(name.data, expected);
}

TEST(hotspot_names_are_spelled_from_descriptors)
{
    assert_spelled("a/B", "f", "([[ILa/C;Z)[J", "long[] a.B.f(int[][], a.C, boolean)");
    assert_spelled("a/L+0x7f00", "<init>", "()V", "void a.L/0x7f00.<init>()");
    assert_spelled("A", "\xed\xa0\xb5\xed\xb1\xa5", "()V", "void A.\U0001d465()");
}

TEST(hotspot_names_with_damaged_descriptors_are_refused)
{
    static const char *const bad[] = {"", "I", "(", "(I", "()", "(La/B)V", "(Q)V", "()VV", "([)V"};

    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_spelled("A", "f", bad[i], NULL);
}

struct klass {
    uint64_t layout_helper, name, methods, next;
};

struct loader {
    uint64_t klasses, next;
};

/* Two loaders, each with a class. The second will load one more, next to the first one's. */
static struct {
    _Alignas(4096) struct klass first_class, late_class;
    uint64_t head;
    struct loader first;
    _Alignas(4096) struct loader second;
    struct klass second_class;
    long reads_left;
} jvm;

static void load_late_class(void)
{
    if (jvm.reads_left-- == 0) {
        jvm.late_class = jvm.second_class;
        jvm.late_class.next = jvm.second.klasses;
        jvm.second.klasses = AT(jvm.late_class);
    }
}

static size_t count_interpreted(void)
{
    CLEANUP(target_close)
    struct target target = {.id.pid = getpid(), .deadline = NEVER};
    const struct hotspot_layout layout = {
        .ConstMethod = {._name_index = 8, ._signature_index = 10},
        .ConstantPool.size = 8,
        .Klass = {._name = offsetof(struct klass, name),
                  ._next_link = offsetof(struct klass, next)},
        .InstanceKlass._methods = offsetof(struct klass, methods),
        .Array._data = 8,
        .ClassLoaderData._next = offsetof(struct loader, next),
        .Symbol._body = 2,
        .ClassLoaderDataGraph_head = AT(jvm.head),
    };
    struct sink sink = {.flags = RECORD_RUNDOWN, .bytes_max = MIB};
    struct build build = {};

    memcpy(build.layout, &layout, sizeof(layout));
    assert_int_equal(
        hotspot_rundown_interpreted(&(struct instance){&build, .target = &target}, &sink), 0);

    size_t count = sink.records.count;

    VECTOR_FOREACH (record, &sink.records)
        assert_string_equal(record->symbol->name, "void f.f()");
    record_list_free(&sink.records);
    return count;
}

TEST(hotspot_lists_the_classes_behind_one_that_is_loaded_during_the_walk)
{
    static const char name[] = "\1\0f", signature[] = "\3\0()V";
    /* Each class has this one method. */
    uint64_t pool[] = {AT(jvm.first_class), AT(name), AT(signature)};
    uint64_t const_method[] = {AT(pool), 1 << 16}, method = AT(const_method);
    uint64_t methods[] = {1, AT(method)};
    long moment = 0;

    do {
        jvm.first_class = jvm.second_class = (struct klass){1, AT(name), AT(methods)};
        jvm.late_class = (struct klass){};
        jvm.head = AT(jvm.first);
        jvm.first = (struct loader){AT(jvm.first_class), AT(jvm.second)};
        jvm.second = (struct loader){AT(jvm.second_class)};
        jvm.reads_left = moment++;
        machine.before_real_read = load_late_class;
        assert_in_range(count_interpreted(), 2, 3);
        machine.before_real_read = NULL;
    } while (jvm.late_class.next);
}
