/* Making a target's bytes safe to show, and reading words and numbers. */
#pragma once

#include "base/memory.h"

#define TEXT_CUT_MARK "[...]"

/*
 * Copies `text` as one line of valid UTF-8: control characters and invalid bytes become \n, \r, \t
 * or \xNN. What does not fit in `size` with its NUL loses its middle to TEXT_CUT_MARK, since names
 * tend to begin with a function and end with a file. Returns the length. `size` is at least 16.
 */
size_t text_clean(char *out, size_t size, const char *text, size_t length);

static inline bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if it does not begin so. */
static inline const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);

    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

/* Removes the white space around it, in place. Returns `text`. */
char *text_trim(char *text);
/* Whether the word, in any case, is among those that spaces separate. `list` may be NULL. */
bool text_list_has(const char *list, const char *word);

/* Each takes the whole of `text` or returns -EINVAL. */
int parse_number(const char *text, int base, uint64_t *ret);
int parse_pid(const char *text, pid_t *ret);
