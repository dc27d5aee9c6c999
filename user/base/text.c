#include "base/text.h"

#include <ctype.h>
#include <errno.h>

#define PIECE_SIZE 5 /* the longest character or escape, and a NUL */

/* The length of the printable UTF-8 character at `s`, or 0. */
static size_t printable_length(const uint8_t *s, size_t available)
{
    static const uint32_t smallest[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};

    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;

    size_t length = s[0] >= 0xf8 ? 0 : s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : s[0] >= 0xc0 ? 2 : 0;

    if (length == 0 || length > available)
        return 0;

    uint32_t code = s[0] & (0x7f >> length);

    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3f);
    }

    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    bool line_break = code == 0x2028 || code == 0x2029;
    bool outside_xml = code == 0xfffe || code == 0xffff || code > 0x10ffff;

    return code < smallest[length] || surrogate || line_break || outside_xml ? 0 : length;
}

/* Steps over one character or bad byte, and returns the length of its clean form. */
static size_t next_piece(const char **at, const char *end, char piece[PIECE_SIZE])
{
    size_t length = printable_length((const uint8_t *)*at, end - *at);
    uint8_t byte = **at;

    memcpy(piece, *at, length);
    *at += length ?: 1;
    if (length)
        return length;
    if (byte == '\n' || byte == '\r' || byte == '\t')
        return snprintf(piece, PIECE_SIZE, "\\%c", byte == '\n' ? 'n' : byte == '\r' ? 'r' : 't');
    return snprintf(piece, PIECE_SIZE, "\\x%02x", byte);
}

static bool is_plain_ascii(const char *text, size_t length)
{
    bool odd = false;

    for (size_t i = 0; i < length; i++)
        odd |= (uint8_t)(text[i] - 0x20) >= 0x5f;
    return !odd;
}

size_t text_clean(char *out, size_t size, const char *text, size_t length)
{
    const char *end = text + length;
    size_t total = 0, used = 0, seen = 0;
    char piece[PIECE_SIZE];

    if (length < size && is_plain_ascii(text, length)) {
        *(char *)mempcpy(out, text, length) = '\0';
        return length;
    }
    for (const char *at = text; at < end;)
        total += next_piece(&at, end, piece);

    size_t keep = total < size ? total : (size - sizeof(TEXT_CUT_MARK)) / 2;
    bool marked = false;

    for (const char *at = text; at < end;) {
        size_t n = next_piece(&at, end, piece);

        if (seen + n <= keep || seen >= total - keep) {
            memcpy(out + used, piece, n);
            used += n;
        } else if (!marked) {
            used = stpcpy(out + used, TEXT_CUT_MARK) - out;
            marked = true;
        }
        seen += n;
    }
    out[used] = '\0';
    return used;
}

char *text_trim(char *text)
{
    const char *start = text, *end = text + strlen(text);

    while (isspace((uint8_t)*start))
        start++;
    while (end > start && isspace((uint8_t)end[-1]))
        end--;
    memmove(text, start, end - start);
    text[end - start] = '\0';
    return text;
}

bool text_list_has(const char *list, const char *word)
{
    for (size_t length; list && *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (strncasecmp(list, word, length) == 0 && !word[length])
            return true;
    }
    return false;
}

int parse_number(const char *text, int base, uint64_t *ret)
{
    char *end;

    errno = 0;

    uint64_t value = strtoull(text, &end, base);

    if (errno || end == text || *end || !isxdigit((uint8_t)text[0]))
        return -EINVAL;
    *ret = value;
    return 0;
}

int parse_pid(const char *text, pid_t *ret)
{
    uint64_t value;

    if (parse_number(text, 10, &value) < 0 || value == 0 || value > INT32_MAX)
        return -EINVAL;
    *ret = (pid_t)value;
    return 0;
}
