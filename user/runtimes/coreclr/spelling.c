/* Signatures (ECMA-335, partition II, section 23.2) and type names, as text. */
#include "runtimes/coreclr/spelling.h"

#include <stdarg.h>

#define SPELLING_MAX (64 * KIB)
#define DEPTH_MAX 64
#define STEPS_MAX 16384
#define RANK_MAX 32
#define RESERVED_IN_REFLECTION ",[]&*+\\"

enum {
    CONVENTION = 0xf,
    GENERIC = 0x10,
    HAS_THIS = 0x20,
    EXPLICIT_THIS = 0x40
};

enum element {
    POINTER = 0x0f,
    BY_REFERENCE,
    VALUE_TYPE,
    CLASS,
    TYPE_VARIABLE,
    ARRAY,
    INSTANCE,
    FUNCTION_POINTER = 0x1b,
    VECTOR = 0x1d,
    METHOD_VARIABLE,
    REQUIRED_MODIFIER,
    OPTIONAL_MODIFIER,
    INTERNAL,
    INTERNAL_MODIFIER,
    SENTINEL = 0x41,
    PINNED = 0x45,
};

static const char *const primitives[] = {
    [0x01] = "void",
    "bool",
    "char",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float32",
    "float64",
    "string",
    [0x16] = "typedref",
    [0x18] = "native int",
    "native uint",
    [0x1c] = "object",
};

static const char *const conventions[CONVENTION + 1] = {
    "",
    "unmanaged cdecl ",
    "unmanaged stdcall ",
    "unmanaged thiscall ",
    "unmanaged fastcall ",
    "vararg ",
    [9] = "unmanaged ",
};

void spell_text(struct spelling *spelling, const char *text)
{
    size_t room = SPELLING_MAX - spelling->text.size;
    size_t length = text && !spelling->failed ? strnlen(text, room) : room;

    if (length == room)
        spelling->failed = true;
    else
        buffer_add(&spelling->text, text, length);
}

void spell_format(struct spelling *spelling, const char *format, ...)
{
    char text[64];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    spell_text(spelling, text);
}

/* NOLINTBEGIN(misc-no-recursion): types nest, and enter() bounds how deeply. */

static bool enter(struct spelling *spelling)
{
    spelling->failed |= spelling->depth == DEPTH_MAX || ++spelling->steps > STEPS_MAX;
    spelling->depth += !spelling->failed;
    return !spelling->failed;
}

static void spell_escaped(struct spelling *spelling, const char *text)
{
    spelling->failed |= !text;
    if (text && !strpbrk(text, RESERVED_IN_REFLECTION)) {
        spell_text(spelling, text);
        return;
    }
    for (; text && *text && !spelling->failed; text++)
        spell_text(spelling, &(char[]){'\\', *text, '\0'}[!strchr(RESERVED_IN_REFLECTION, *text)]);
}

static void spell_qualified(struct spelling *spelling, const struct metadata *metadata,
                            enum metadata_table table, uint32_t row,
                            void (*spell)(struct spelling *, const char *))
{
    const char *space = metadata_string(metadata, table, row, TYPE_NAMESPACE);

    spell(spelling, space);
    spell_text(spelling, space && *space ? "." : "");
    spell(spelling, metadata_string(metadata, table, row, TYPE_NAME));
}

void spell_reflected(struct spelling *spelling, const struct metadata *metadata, uint32_t type)
{
    uint32_t outer = metadata_enclosing_type(metadata, type);

    if (outer && enter(spelling)) {
        spell_reflected(spelling, metadata, outer);
        spell_text(spelling, "+");
        spelling->depth--;
    }
    spell_qualified(spelling, metadata, TABLE_TYPE_DEF, type, spell_escaped);
}

static void spell_scope(struct spelling *spelling, const struct metadata *metadata, uint32_t coded)
{
    static const struct scope {
        const char *opening;
        enum metadata_table table;
        enum metadata_column name;
    } scopes[] = {
        {"[", TABLE_MODULE, MODULE_NAME},
        {"[.module ", TABLE_MODULE_REF, MODULE_REF_NAME},
        {"[", TABLE_ASSEMBLY_REF, ASSEMBLY_REF_NAME},
    };
    uint32_t tag = coded % 4, row = coded / 4;

    if (!row) {
        spell_text(spelling, "[*]");
    } else if (tag < ARRAY_SIZE(scopes)) {
        spell_text(spelling, scopes[tag].opening);
        spell_text(spelling, metadata_string(metadata, scopes[tag].table, row, scopes[tag].name));
        spell_text(spelling, "]");
    } else {
        spell_class(spelling, metadata, TABLE_TYPE_REF, row);
        spell_text(spelling, "/");
    }
}

void spell_class(struct spelling *spelling, const struct metadata *metadata,
                 enum metadata_table table, uint32_t row)
{
    uint32_t outer = table == TABLE_TYPE_DEF ? metadata_enclosing_type(metadata, row) : 0;

    if (!enter(spelling))
        return;
    if (table == TABLE_TYPE_REF) {
        spell_scope(spelling, metadata, metadata_cell(metadata, table, row, TYPE_REF_SCOPE));
    } else if (outer) {
        spell_class(spelling, metadata, table, outer);
        spell_text(spelling, "/");
    }
    spell_qualified(spelling, metadata, table, row, spell_text);
    spelling->depth--;
}

static void spell_type(struct spelling *spelling, const struct metadata *metadata,
                       struct cursor *in);

static void spell_token(struct spelling *spelling, const struct metadata *metadata, uint32_t coded)
{
    uint32_t tag = coded % 4, row = coded / 4;

    if (tag < 2) {
        spell_class(spelling, metadata, tag ? TABLE_TYPE_REF : TABLE_TYPE_DEF, row);
        return;
    }

    struct cursor type =
        metadata_blob(metadata, TABLE_TYPE_SPEC, tag == 2 ? row : 0, TYPE_SPEC_SIGNATURE);

    spell_type(spelling, metadata, &type);
}

static void spell_handle(struct spelling *spelling, const void *bytes)
{
    uint64_t handle;

    if (!bytes || !spelling->spell_handle) {
        spelling->failed = true;
        return;
    }
    memcpy(&handle, bytes, sizeof(handle));
    spelling->spell_handle(spelling, handle);
}

static void spell_shape(struct spelling *spelling, struct cursor *in)
{
    int64_t sizes[RANK_MAX] = {}, lows[RANK_MAX] = {};
    uint32_t rank = metadata_number(in), sized = metadata_number(in);

    for (uint32_t i = 0; i < MIN(sized, RANK_MAX); i++)
        sizes[i] = metadata_number(in);

    uint32_t bounded = metadata_number(in);

    for (uint32_t i = 0; i < MIN(bounded, RANK_MAX); i++)
        lows[i] = metadata_signed_number(in);
    spelling->failed |= !rank || rank > RANK_MAX || sized > rank || bounded > rank;
    spell_text(spelling, rank == 1 && !sized && !bounded ? "[..." : "[");
    for (uint32_t i = 0; i < rank && !spelling->failed; i++) {
        spell_text(spelling, i ? "," : "");
        if (i < sized && !lows[i])
            spell_format(spelling, "%ld", sizes[i]);
        else if (i < sized)
            spell_format(spelling, "%ld...%ld", lows[i], lows[i] + sizes[i] - 1);
        else if (i < bounded)
            spell_format(spelling, "%ld...", lows[i]);
    }
    spell_text(spelling, "]");
}

static void spell_list(struct spelling *spelling, const struct metadata *metadata,
                       struct cursor *in, uint32_t count)
{
    for (uint32_t i = 0; i < count && !spelling->failed; i++) {
        spell_text(spelling, i ? "," : "");
        if (in->left && *in->data == SENTINEL && cursor_take(in, 1))
            spell_text(spelling, "...,");
        spell_type(spelling, metadata, in);
    }
}

/* A modifier comes before its type in a signature, and after it in text. */
static void spell_modified(struct spelling *spelling, const struct metadata *metadata,
                           struct cursor *in, enum element element)
{
    bool internal = element == INTERNAL_MODIFIER;
    uint32_t number = metadata_number(in); /* a token, or whether an internal one is required */
    const void *handle = internal ? cursor_take(in, sizeof(uint64_t)) : NULL;

    spell_type(spelling, metadata, in);
    spell_text(spelling,
               (internal ? number : element == REQUIRED_MODIFIER) ? " modreq(" : " modopt(");
    if (internal)
        spell_handle(spelling, handle);
    else
        spell_token(spelling, metadata, number);
    spell_text(spelling, ")");
}

static void spell_type(struct spelling *spelling, const struct metadata *metadata,
                       struct cursor *in)
{
    uint32_t element = metadata_number(in);

    if (!enter(spelling))
        return;
    switch (element) {
    case POINTER:
    case BY_REFERENCE:
    case VECTOR:
    case PINNED:
        spell_type(spelling, metadata, in);
        spell_text(spelling, element == POINTER        ? "*"
                             : element == BY_REFERENCE ? "&"
                             : element == VECTOR       ? "[]"
                                                       : " pinned");
        break;
    case VALUE_TYPE:
    case CLASS:
        spell_text(spelling, element == CLASS ? "class " : "valuetype ");
        spell_token(spelling, metadata, metadata_number(in));
        break;
    case TYPE_VARIABLE:
    case METHOD_VARIABLE:
        spell_format(spelling, element == TYPE_VARIABLE ? "!%u" : "!!%u", metadata_number(in));
        break;
    case ARRAY:
        spell_type(spelling, metadata, in);
        spell_shape(spelling, in);
        break;
    case INSTANCE:
        spell_type(spelling, metadata, in);
        spell_text(spelling, "<");
        spell_list(spelling, metadata, in, metadata_number(in));
        spell_text(spelling, ">");
        break;
    case FUNCTION_POINTER:
        spell_text(spelling, "method ");
        spell_signature(spelling, metadata, in, "*");
        break;
    case REQUIRED_MODIFIER:
    case OPTIONAL_MODIFIER:
    case INTERNAL_MODIFIER:
        spell_modified(spelling, metadata, in, element);
        break;
    case INTERNAL:
        spell_handle(spelling, cursor_take(in, sizeof(uint64_t)));
        break;
    default:
        spell_text(spelling, element < ARRAY_SIZE(primitives) ? primitives[element] : NULL);
    }
    spelling->failed |= in->failed;
    spelling->depth--;
}

void spell_signature(struct spelling *spelling, const struct metadata *metadata,
                     struct cursor *signature, const char *name)
{
    uint32_t flags = metadata_number(signature);

    if (flags & GENERIC)
        metadata_number(signature); /* the arity is not shown */

    uint32_t count = metadata_number(signature);

    spell_text(spelling, flags & EXPLICIT_THIS ? "explicit " : "");
    spell_text(spelling, flags & HAS_THIS ? "instance " : "");
    spell_text(spelling, conventions[flags & CONVENTION]);
    spell_type(spelling, metadata, signature);
    spell_text(spelling, " ");
    spell_text(spelling, name);
    spell_text(spelling, "(");
    spell_list(spelling, metadata, signature, count);
    spell_text(spelling, ")");
}

/* NOLINTEND(misc-no-recursion) */
