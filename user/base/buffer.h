/* Bytes being built up, and bytes being taken apart. */
#pragma once

#include "base/memory.h"

/* Zero is the empty buffer. */
struct buffer {
    char *data;
    size_t size, capacity;
};

#define AUTO_BUFFER CLEANUP(buffer_free)

void buffer_free(struct buffer *buffer);
/* Room for `size` more bytes, which the caller fills and then adds to buffer->size. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_utf8(struct buffer *buffer, uint32_t code); /* a code point */
void buffer_add_utf16(struct buffer *buffer, const uint16_t *units, size_t count); /* as UTF-8 */
void buffer_add_varint(struct buffer *buffer, uint64_t value); /* unsigned LEB128 */
/* A varint of `value - base`, with the sign in its lowest bit. */
void buffer_add_difference(struct buffer *buffer, uint64_t value, uint64_t base);
/* A varint of the size, and the bytes. */
void buffer_add_block(struct buffer *buffer, const void *data, size_t size);

#define BUFFER_ADD(buffer, object) buffer_add(buffer, &(object), sizeof(object))

/* Reading past the end sets `failed` and yields zeros, so that a parser can check once. */
struct cursor {
    const char *data;
    size_t left;
    bool failed;
};

static inline struct cursor buffer_cursor(const struct buffer *buffer)
{
    return (struct cursor){.data = buffer->data, .left = buffer->size};
}

const void *cursor_take(struct cursor *cursor, size_t size); /* NULL past the end */
uint64_t cursor_varint(struct cursor *cursor);
uint64_t cursor_difference(struct cursor *cursor, uint64_t base);
const char *cursor_text(struct cursor *cursor);    /* up to a NUL; "" past the end */
struct cursor cursor_block(struct cursor *cursor); /* a varint, and that many bytes */
