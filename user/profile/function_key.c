#include "profile/function_key.h"

#include <ctype.h>

#include "base/text.h"

#define DIGITS "0123456789"

/*
 * What comes before a number that a compiler or a runtime has given out, as in Java's lambda$run$3
 * and $$Lambda$14/0x0100, C#'s <Run>b__3_0 and g__Local|3_0, Kotlin's lambda-3 and Clojure's
 * fn__93.
 */
static const char *const before_serials[] = {
    "$",      "/",         "__",       "|",     "lambda-", "DisplayClass", "lambda_method",
    "$Proxy", "jdk.proxy", "Accessor", "$eval", ".llvm.",
};

/* What follows one of these names a package, wherever that is installed. */
static const char *const package_roots[] = {"/node_modules/", "/site-packages/", "/dist-packages/"};

static bool is_before_serial(const char *start, const char *at)
{
    for (size_t i = 0; i < ARRAY_SIZE(before_serials); i++) {
        size_t length = strlen(before_serials[i]);

        if ((size_t)(at - start) >= length && memcmp(at - length, before_serials[i], length) == 0)
            return true;
    }
    return false;
}

static void add_without_serials(struct buffer *out, const char *start, const char *end)
{
    for (const char *at = start; at < end;) {
        if (text_after(at, "0x") && (at == start || !isalnum((uint8_t)at[-1])))
            at += strlen("0x") + strspn(at + strlen("0x"), DIGITS "abcdefABCDEF");
        else if (isdigit((uint8_t)*at) && is_before_serial(start, at))
            at += strspn(at, DIGITS "_");
        else if (*at == '$' && isdigit((uint8_t)at[1])) /* from JDK 21, $$Lambda lacks both */
            at++;
        else
            buffer_add(out, at++, 1);
    }
}

/* Steps back over ":12", if the text ends so. */
static uint64_t take_last_number(const char *start, const char **end)
{
    const char *colon = memrchr(start, ':', *end - start);

    if (!colon || colon + 1 == *end || colon + 1 + strspn(colon + 1, DIGITS) != *end)
        return 0;
    *end = colon;
    return strtoull(colon + 1, NULL, 10);
}

/* A path follows a space or a colon. A relative one is the last word before a line. */
static const char *find_path(const char *name, const char *end, bool has_line)
{
    for (const char *at = name; (at = memchr(at, '/', end - at)); at++)
        if (at > name && (at[-1] == ' ' || at[-1] == ':'))
            return at - name >= (ptrdiff_t)strlen("file:") &&
                           text_after(at - strlen("file:"), "file:")
                       ? at - strlen("file:")
                       : at;

    const char *space = has_line ? memrchr(name, ' ', end - name) : NULL;

    return space ? space + 1 : NULL;
}

static const char *without_install_path(const char *path)
{
    const char *kept = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(package_roots); i++)
        for (const char *at = path; (at = strstr(at, package_roots[i])); at++)
            kept = MAX(kept ?: at, at);
    return kept ?: path[0] == '/' || text_after(path, "file:") ? basename(path) : path;
}

struct function_key function_key_make(const char *name)
{
    const char *end = name + strlen(name);
    uint64_t last = take_last_number(name, &end), first = last ? take_last_number(name, &end) : 0;
    const char *path = find_path(name, end, last);
    struct function_key key = {NULL, path ? must_have(strndup(path, end - path)) : NULL,
                               first ?: last, first ? last : 0};
    struct buffer lasting = {};

    add_without_serials(&lasting, name, path ?: end);
    buffer_add_text(&lasting, path ? without_install_path(key.path) : "");
    BUFFER_ADD(&lasting, "");
    key.lasting = lasting.data;
    return key;
}

void function_key_free(struct function_key *key)
{
    free(key->lasting);
    free(key->path);
}
