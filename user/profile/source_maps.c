#include "profile/source_maps.h"

#include <fcntl.h>
#include <microhttpd.h>
#include <resolv.h>
#include <sys/stat.h>
#include <uthash.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define COMMENT "//# sourceMappingURL="
#define BASE64 ";base64,"

struct mapped_script {
    struct source_map map;
    uint64_t length; /* in UTF-16 units */
    bool warned;
    UT_hash_handle hh;
    char name[];
};

struct mapped_title {
    const char *function;
    char *text; /* NULL if it has none */
    UT_hash_handle hh;
};

void source_maps_free(struct source_maps *maps)
{
    struct mapped_script *script, *next_script;
    struct mapped_title *title, *next_title;

    HASH_ITER (hh, maps->scripts, script, next_script) {
        HASH_DEL(maps->scripts, script);
        source_map_free(&script->map);
        free(script);
    }
    HASH_ITER (hh, maps->titles, title, next_title) {
        HASH_DEL(maps->titles, title);
        free(title->text);
        free(title);
    }
}

static void warn(const char *script, const char *cause)
{
    char clean[PATH_MAX];

    text_clean(clean, sizeof(clean), script, strlen(script));
    log_message("the source map of %s is not used: %s", clean, cause);
}

/* A target chose the path, so nothing but a plain file is opened. */
static int read_plain_file(const char *path, struct buffer *content, uint64_t *changed)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return last_error();
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return -ENOENT;
    *changed = MAX(*changed, clock_from_timespec(status.st_mtim));
    return status.st_size > (off_t)SOURCE_MAP_SIZE_MAX
               ? -EFBIG
               : read_file_at(AT_FDCWD, FD_PATH(fd), content, SOURCE_MAP_SIZE_MAX);
}

static uint64_t count_utf16_units(const struct buffer *utf8)
{
    uint64_t count = 0;

    for (const uint8_t *at = (uint8_t *)utf8->data, *end = at + utf8->size; at < end; at++)
        count += (*at >> 6 != 2) + (*at >= 0xf0);
    return count;
}

/* What the last such comment that follows a line or a statement names; NULL if there is none. */
static char *find_url(const struct buffer *script)
{
    const char *end = script->data + script->size, *url = NULL;

    for (const char *at = script->data; (at = memmem(at, end - at, COMMENT, strlen(COMMENT))); at++)
        if (at == script->data || strchr("\n\r;})", at[-1]))
            url = at + strlen(COMMENT);
    return url ? must_have(strndup(url, strcspn(url, " \t\r\n"))) : NULL;
}

/* A module's name is a URL, and a script's is a path. */
static char *path_of(const char *name, const char *base)
{
    const char *rest = text_after(name, "file://");
    char *path = xstrdup(rest ?: name);

    if (rest || base)
        MHD_http_unescape(path);
    if (!base || path[0] == '/')
        return path;

    AUTO_FREE char *relative = path;

    return xprintf("%.*s%s", (int)(basename(base) - base), base, relative);
}

/* Returns why a map that is there is not used, or NULL. */
static const char *read_map(struct mapped_script *script, uint64_t recorded)
{
    AUTO_FREE char *path = path_of(script->name, NULL);
    AUTO_BUFFER struct buffer source = {}, map = {};
    uint64_t changed = 0;

    if (path[0] != '/' || read_plain_file(path, &source, &changed) < 0)
        return NULL;
    script->length = count_utf16_units(&source);

    AUTO_FREE char *url = find_url(&source);
    const char *encoded = url && text_after(url, "data:") ? strstr(url, BASE64) : NULL;
    AUTO_FREE char *place = encoded ? xstrdup(path)
                            : url   ? path_of(url, path)
                                    : xprintf("%s.map", path);
    int r = encoded ? b64_pton(encoded + strlen(BASE64),
                               (uint8_t *)buffer_reserve(&map, source.size), source.size)
                    : read_plain_file(place, &map, &changed);

    /* Packages often name a map that they do not ship. */
    if (r < 0)
        return encoded ? "it is not base64" : r == -ENOENT ? NULL : strerror(-r);
    if (changed > recorded)
        return "it or the script has changed since the recording";
    if (encoded)
        map.size = r;
    *(char *)basename(place) = '\0';
    return source_map_parse(buffer_cursor(&map), place, &script->map);
}

static const struct source_map *find_map(struct source_maps *maps, uint64_t recorded,
                                         const struct source_scope *scope)
{
    size_t length = strlen(scope->file);
    struct mapped_script *script;

    HASH_FIND(hh, maps->scripts, scope->file, length, script);
    if (!script) {
        script = must_have(calloc(1, sizeof(*script) + length + 1));
        memcpy(script->name, scope->file, length);
        HASH_ADD(hh, maps->scripts, name, length, script);

        const char *failure = read_map(script, recorded);

        if (failure)
            warn(script->name, failure);
    }
    if (!script->map.segments.count)
        return NULL;
    if (script->length == scope->script_length)
        return &script->map;
    if (!script->warned)
        warn(script->name, "that file is not the script that ran");
    script->warned = true;
    return NULL;
}

/* A function's name ends in " FILE:LINE:COLUMN". */
static char *make_title(const struct source_map *map, const char *function, const char *file)
{
    char clean[SYMBOL_TEXT_MAX + 1];
    size_t length = text_clean(clean, sizeof(clean), file, strlen(file));
    const char *column = strrchr(function, ':');
    const char *line = column ? memrchr(function, ':', column - function) : NULL;
    struct source_place place;

    if (!line || (size_t)(line - function) < length || memcmp(line - length, clean, length) != 0 ||
        !source_map_find(map, strtoul(line + 1, NULL, 10), strtoul(column + 1, NULL, 10), &place))
        return NULL;
    text_clean(clean, sizeof(clean), place.file, strlen(place.file));
    return xprintf("%.*s%s:%u:%u", (int)(line - length - function), function, clean, place.line,
                   place.column);
}

void source_maps_apply(struct source_maps *maps, uint64_t recorded,
                       const struct source_scope *scope, struct frame *frame)
{
    const struct source_map *map =
        scope->file && scope->script_length ? find_map(maps, recorded, scope) : NULL;
    struct mapped_title *title;
    struct source_place place;

    if (!map)
        return;
    HASH_FIND_PTR(maps->titles, &frame->function, title);
    if (!title) {
        title = NEW(struct mapped_title);
        *title =
            (struct mapped_title){frame->function, make_title(map, frame->function, scope->file)};
        HASH_ADD_PTR(maps->titles, function, title);
    }
    frame->title = title->text;
    if (source_map_find(map, scope->line, scope->column, &place)) {
        frame->file = place.file;
        frame->line = place.line;
    }
}
