#include "tests/unit/unit.h"

#include "runtimes/hotspot/hotspot.h"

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
