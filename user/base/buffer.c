#include "base/buffer.h"

#define VARINT_SIZE_MAX 10

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){};
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        buffer->capacity = MAX(MAX(2 * buffer->capacity, buffer->size + size), 128);
        buffer->data = must_have(realloc(buffer->data, buffer->capacity));
    }
    return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_utf8(struct buffer *buffer, uint32_t code)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char *bytes = buffer_reserve(buffer, following + 1);

    for (int i = following; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(leads[following] | code);
    buffer->size += following + 1;
}

void buffer_add_utf16(struct buffer *buffer, const uint16_t *units, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t code = units[i];

        if (code >> 10 == 0xd800 >> 10 && i + 1 < count && units[i + 1] >> 10 == 0xdc00 >> 10)
            code = 0x10000 + ((code & 0x3ff) << 10 | (units[++i] & 0x3ff));
        buffer_add_utf8(buffer, code);
    }
}

void buffer_add_varint(struct buffer *buffer, uint64_t value)
{
    char *at = buffer_reserve(buffer, VARINT_SIZE_MAX);

    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    buffer->size = at - buffer->data;
}

void buffer_add_difference(struct buffer *buffer, uint64_t value, uint64_t base)
{
    uint64_t difference = value - base;

    buffer_add_varint(buffer, difference << 1 ^ -(difference >> 63));
}

void buffer_add_block(struct buffer *buffer, const void *data, size_t size)
{
    buffer_add_varint(buffer, size);
    buffer_add(buffer, data, size);
}

const void *cursor_take(struct cursor *cursor, size_t size)
{
    const char *taken = cursor->data;

    if (cursor->failed || size > cursor->left) {
        cursor->failed = true;
        cursor->left = 0;
        return NULL;
    }
    if (size)
        cursor->data += size;
    cursor->left -= size;
    return taken;
}

uint64_t cursor_varint(struct cursor *cursor)
{
    uint64_t value = 0;

    for (int i = 0; i < VARINT_SIZE_MAX; i++) {
        const uint8_t *byte = cursor_take(cursor, 1);

        if (!byte)
            break;
        value |= (uint64_t)(*byte & 0x7f) << (7 * i);
        if (*byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

uint64_t cursor_difference(struct cursor *cursor, uint64_t base)
{
    uint64_t coded = cursor_varint(cursor);

    return base + (coded >> 1 ^ -(coded & 1));
}

const char *cursor_text(struct cursor *cursor)
{
    return cursor_take(cursor, cursor->left ? strnlen(cursor->data, cursor->left) + 1 : 1) ?: "";
}

struct cursor cursor_block(struct cursor *cursor)
{
    uint64_t size = cursor_varint(cursor);
    const char *data = cursor_take(cursor, size);

    return (struct cursor){data, cursor->failed ? 0 : size, cursor->failed};
}
