#include "formats/source_map.h"

#include "tests/unit/unit.h"

static void assert_place(const char *text, uint32_t line, uint32_t column, const char *expected)
{
    CLEANUP(source_map_free) struct source_map map = {};
    struct source_place place = {""};

    assert_null(source_map_parse((struct cursor){text, strlen(text)}, "/app/dist/", &map));
    source_map_find(&map, line, column, &place);

    AUTO_FREE char *found = xprintf("%s:%u:%u", place.file, place.line, place.column);

    assert_string_equal(found, expected);
}

TEST(a_place_in_a_script_has_the_source_of_the_last_segment_before_it_on_its_line)
{
    /* On line 3: at column 3 the second source's 17:2, at 5 none, and at 7 the first's 16:2. */
    static const char map[] =
        "{\"sources\": [\"a.ts\", \"b.ts\"], \"mappings\": \"AAAA;;ECgBC,E,EDDAA\"}";

    assert_place(map, 1, 80, "/app/dist/a.ts:1:1");
    assert_place(map, 2, 1, ":0:0");
    assert_place(map, 3, 2, ":0:0");
    assert_place(map, 3, 4, "/app/dist/b.ts:17:2");
    assert_place(map, 3, 5, ":0:0");
    assert_place(map, 3, 7, "/app/dist/a.ts:16:2");
}

TEST(a_source_is_named_from_the_folder_of_its_map)
{
    static const char *const cases[][3] = {
        {"", "./../src/a.ts", "/app/src/a.ts"},   {"", "../../../a.ts", "/a.ts"},
        {"../src", "a.ts", "/app/src/a.ts"},      {"/build/", "a.ts", "/build/a.ts"},
        {"src", "file:///src/a.ts", "/src/a.ts"}, {"", "webpack://app/a.ts", "webpack://app/a.ts"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *map = xprintf("\ufeff{\"sourceRoot\": \"%s\", \"sources\": [\"%s\"],\r\n"
                                      "\"mappings\": \"AAAA\"}",
                                      cases[i][0], cases[i][1]);
        AUTO_FREE char *expected = xprintf("%s:1:1", cases[i][2]);

        assert_place(map, 1, 1, expected);
    }
}
