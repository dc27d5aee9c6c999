#include "formats/source_map.h"

#include <jansson.h>

#include "base/text.h"

#define DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
#define DIGIT_BITS 5 /* below the bit that says that another digit follows */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_FILE UINT32_MAX

/* All count from 0. */
struct source_map_segment {
    uint64_t generated; /* the line above the column */
    uint32_t file, line, column;
};

void source_map_free(struct source_map *map)
{
    VECTOR_FOREACH (file, &map->files)
        free(*file);
    free(map->files.items);
    free(map->segments.items);
    *map = (struct source_map){};
}

/* Adds a difference, in base 64 with its sign in the lowest bit. */
static bool take_number(const char **text, uint32_t *sum)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift <= 32; shift += DIGIT_BITS) {
        const char *found = **text ? strchr(DIGITS, *(*text)++) : NULL;

        if (!found)
            return false;

        uint64_t digit = found - DIGITS;

        value |= digit % (1U << DIGIT_BITS) << shift;
        if (!(digit >> DIGIT_BITS)) {
            *sum += value & 1 ? -(value >> 1) : value >> 1;
            return true;
        }
    }
    return false;
}

static bool take_segments(const char *text, struct source_map *map)
{
    enum {
        GENERATED_COLUMN,
        FILE_INDEX,
        LINE,
        COLUMN,
        NAME,
        FIELDS
    };
    uint32_t sums[FIELDS] = {};

    for (uint64_t line = 0; *text;) {
        size_t count = 0;

        for (; *text && *text != ',' && *text != ';'; count++)
            if (count == FIELDS || !take_number(&text, &sums[count]))
                return false;
        if ((count > 1 && count < NAME) || map->segments.count == SOURCE_MAP_SEGMENTS_MAX)
            return false;
        if (count)
            VECTOR_PUSH(&map->segments,
                        (struct source_map_segment){line << 32 | sums[GENERATED_COLUMN],
                                                    count > 1 ? sums[FILE_INDEX] : NO_FILE,
                                                    sums[LINE], sums[COLUMN]});
        if (*text && *text++ == ';') {
            line++;
            sums[GENERATED_COLUMN] = 0;
        }
    }
    return true;
}

/* Without a look at the disk, where the sources seldom are. */
static char *resolve(const char *directory, const char *root, const char *source)
{
    bool is_whole = source[0] == '/' || strstr(source, "://");
    AUTO_FREE char *joined =
        xprintf("%s%s%s", is_whole ? "" : root,
                is_whole || !root[0] || root[strlen(root) - 1] == '/' ? "" : "/", source);
    const char *name = text_after(joined, "file://") ?: joined;
    size_t kept = name[0] == '/' || strstr(name, "://") ? 0 : strlen(directory);

    while (kept && (text_after(name, "./") || text_after(name, "../"))) {
        const char *parent = name[1] == '.' ? memrchr(directory, '/', kept - 1) : NULL;

        kept = parent ? (size_t)(parent + 1 - directory) : kept;
        name = strchr(name, '/') + 1;
    }
    return xprintf("%.*s%s", (int)kept, directory, name);
}

static int compare_segments(const void *a, const void *b)
{
    return COMPARE(((const struct source_map_segment *)a)->generated,
                   ((const struct source_map_segment *)b)->generated);
}

const char *source_map_parse(struct cursor text, const char *directory, struct source_map *map)
{
    const size_t mark = strlen(BYTE_ORDER_MARK);
    const char *mappings, *root;
    json_t *sources, *source;
    size_t index;

    if (text.left >= mark && !memcmp(text.data, BYTE_ORDER_MARK, mark))
        cursor_take(&text, mark);

    json_auto_t *json = json_loadb(text.data, text.left, JSON_ALLOW_NUL, NULL);

    if (!json)
        return "it is not JSON";
    if (json_object_get(json, "sections"))
        return "it has sections, which are not supported";
    if (json_unpack(json, "{s:s, s:o}", "mappings", &mappings, "sources", &sources) < 0 ||
        !take_segments(mappings, map)) {
        source_map_free(map);
        return "its mappings are missing, damaged or too many";
    }
    root = json_string_value(json_object_get(json, "sourceRoot")) ?: "";
    json_array_foreach (sources, index, source)
        VECTOR_PUSH(&map->files, json_is_string(source) && strnlen(root, PATH_MAX) < PATH_MAX &&
                                         index < SOURCE_MAP_FILES_MAX
                                     ? resolve(directory, root, json_string_value(source))
                                     : NULL);
    VECTOR_SORT(&map->segments, compare_segments);
    return NULL;
}

bool source_map_find(const struct source_map *map, uint32_t line, uint32_t column,
                     struct source_place *ret)
{
    uint64_t wanted = (uint64_t)(line - 1) << 32 | (column - 1);
    size_t passed = VECTOR_PARTITION(segment, &map->segments, segment->generated <= wanted);
    const struct source_map_segment *found = passed ? &map->segments.items[passed - 1] : NULL;

    if (!found || found->generated >> 32 != wanted >> 32 || found->file >= map->files.count ||
        !map->files.items[found->file] || found->line >= INT32_MAX || found->column >= INT32_MAX)
        return false;
    *ret = (struct source_place){map->files.items[found->file], found->line + 1, found->column + 1};
    return true;
}
