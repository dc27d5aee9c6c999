/* Finishes the name that mono_read_name() copied: adds its prefix, and expands its keywords. */
#include "runtimes/mono/mono.h"

/* clang-format off */
static const char *const keywords[] = {
    [0x01] = "void", "bool", "char", "sbyte", "byte", "int16", "uint16", "int", "uint", "long",
    "ulong", "single", "double", "string", [MONO_TYPE_VAR] = "!", [0x16] = "typedbyref",
    [0x18] = "intptr", "uintptr", [0x1b] = "*()", "object", [MONO_TYPE_MVAR] = "!!",
};

static const char *const wrappers[] = {
    [1] = "delegate-invoke", "delegate-begin-invoke", "delegate-end-invoke", "runtime-invoke",
    "native-to-managed", "managed-to-native", "managed-to-managed", "remoting-invoke",
    "remoting-invoke-with-check", "xdomain-invoke", "xdomain-dispatch", "ldfld", "stfld",
    "synchronized", "dynamic-method", "castclass", "proxy_isinst", "stelemref", "unbox", "ldflda",
    "write-barrier", "other", "cominterop-invoke", "cominterop", "alloc",
};
/* clang-format on */

bool mono_spell(const struct mono_code *code, struct buffer *name)
{
    if (!code->named || code->wrapper_type >= ARRAY_SIZE(wrappers))
        return false;
    if (code->kind == MONO_METHOD_TRAMPOLINE)
        buffer_add_text(name, "(trampoline) ");
    else if (code->data_size == code->rules_size)
        buffer_add_text(name, "(trampoline)");
    if (code->wrapper_type) {
        buffer_add_text(name, "(wrapper ");
        buffer_add_text(name, wrappers[code->wrapper_type]);
        buffer_add_text(name, ") ");
    }
    for (size_t at = code->rules_size; at < code->data_size; at++) {
        if (code->data[at]) {
            buffer_add(name, &code->data[at], 1);
            continue;
        }

        uint8_t type = ++at < code->data_size ? code->data[at] : 0;

        if (type >= ARRAY_SIZE(keywords) || !keywords[type])
            return false;
        buffer_add_text(name, keywords[type]);
    }
    return true;
}
