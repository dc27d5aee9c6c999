#include "tests/unit/unit.h"

#include <locale.h>
#include <wchar.h>

#include "base/text.h"

TEST(clean_text_of_any_bytes_is_printable_utf8_that_fits)
{
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    for (int round = 0; round < 20000; round++) {
        size_t length = unit_random(40), size = 16 + unit_random(60);
        AUTO_FREE char *text = xmalloc(length), *out = xmalloc(size);
        wchar_t wide[80];

        for (size_t i = 0; i < length; i++)
            text[i] = (char)(unit_random(2) ? unit_random(256) : 0x80 + unit_random(64));

        size_t used = text_clean(out, size, text, length);
        size_t count = mbstowcs(wide, out, ARRAY_SIZE(wide));

        assert_int_equal(used, strlen(out));
        assert_in_range(count, 0, used);
        for (size_t i = 0; i < count; i++)
            assert_true(wide[i] >= 0xa0 || (wide[i] >= ' ' && wide[i] <= '~'));
    }
}

TEST(a_cut_keeps_both_ends)
{
    const char *name = "render /app/node_modules/a/node_modules/b/node_modules/c/view.js";
    char out[24];

    text_clean(out, sizeof(out), name, strlen(name));
    assert_string_equal(out, "render /a[...]c/view.js");
}
