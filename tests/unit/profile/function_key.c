#include "tests/unit/unit.h"

#include "profile/function_key.h"

static bool are_alike(const char *const names[2])
{
    CLEANUP(function_key_free) struct function_key a = function_key_make(names[0]);
    CLEANUP(function_key_free) struct function_key b = function_key_make(names[1]);

    return strcmp(a.lasting, b.lasting) == 0;
}

TEST(what_changes_between_releases_is_left_out_of_a_key_and_nothing_else)
{
    static const char *const alike[][2] = {
        {"f /srv/v1/app.js:3:1", "f /opt/my app/app.js:40:9"},
        {"f file:///a/app.mjs:3:1", "f file:///b/app.mjs:4:1"},
        {"f /a/node_modules/x/lib/i.js:1:1", "f /b/node_modules/y/node_modules/x/lib/i.js:2:1"},
        {"py::f:/v1/site-packages/p/m.py", "py::f:/v2/site-packages/p/m.py"},
        {"void A$$Lambda$14/1831932724.run()", "void A$$Lambda/0x00007f3a2c0012a0.run()"},
        {"void A.lambda$main$0(int)", "void A.lambda$main$12(int)"},
        {"void jdk.proxy2.$Proxy31.get()", "void jdk.proxy1.$Proxy7.get()"},
        {"Object core$fn__9012.invoke()", "Object core$fn__12.invoke()"},
        {"[A] B+<>c__DisplayClass3_0::<F>b__0()", "[A] B+<>c__DisplayClass4_1::<F>b__2()"},
        {"[A] B::<F>g__Local|3_0()", "[A] B::<F>g__Local|4_0()"},
    };
    static const char *const different[][2] = {
        {"f /a/node_modules/x/index.js:1:1", "f /a/node_modules/y/index.js:1:1"},
        {"f /a/v1.js:1:1", "f /a/v2.js:1:1"},
        {"void A.sha1(int)", "void A.sha256(int)"},
        {"void A.lambda$main$0(int)", "void A.lambda$main$0(long)"},
        {"int32 [A] B::F(int32)", "int64 [A] B::F(int64)"},
        {"f node:internal/a/util:1:1", "f node:internal/b/util:1:1"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(alike); i++)
        assert_true(are_alike(alike[i]));
    for (size_t i = 0; i < ARRAY_SIZE(different); i++)
        assert_false(are_alike(different[i]));
}
