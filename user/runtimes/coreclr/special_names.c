#include "runtimes/coreclr/special_names.h"

#include <ctype.h>

#include "base/text.h"

static const char *const accessors[] = {"get", "set", "add", "remove"};

/* By what follows `op_` or `op_Checked`. */
static const struct {
    const char *name, *sign;
} operators[] = {
    {"Addition", "+"},
    {"BitwiseAnd", "&"},
    {"BitwiseOr", "|"},
    {"Decrement", "--"},
    {"Division", "/"},
    {"Equality", "=="},
    {"ExclusiveOr", "^"},
    {"False", "false"},
    {"GreaterThan", ">"},
    {"GreaterThanOrEqual", ">="},
    {"Increment", "++"},
    {"Inequality", "!="},
    {"LeftShift", "<<"},
    {"LessThan", "<"},
    {"LessThanOrEqual", "<="},
    {"LogicalNot", "!"},
    {"Modulus", "%"},
    {"Multiply", "*"},
    {"OnesComplement", "~"},
    {"RightShift", ">>"},
    {"Subtraction", "-"},
    {"True", "true"},
    {"UnaryNegation", "-"},
    {"UnaryPlus", "+"},
    {"UnsignedRightShift", ">>>"},
};

/* It wants a capital, so that a method which is simply called add_item is not taken for one. */
static bool spell_accessor(struct buffer *out, const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(accessors); i++) {
        const char *rest = text_after(name, accessors[i]);

        if (rest && rest[0] == '_' && isupper((unsigned char)rest[1])) {
            buffer_add_text(out, rest + 1);
            buffer_add_text(out, ".");
            buffer_add_text(out, accessors[i]);
            return true;
        }
    }
    return false;
}

static bool spell_operator(struct buffer *out, const char *name, struct cursor result)
{
    const char *checked = text_after(name, "op_Checked"),
               *rest = checked ?: text_after(name, "op_");
    const char *keyword = checked ? "operator checked " : "operator ";

    if (!rest)
        return false;
    if (result.left && (text_equal(rest, "Implicit") || text_equal(rest, "Explicit"))) {
        buffer_add_text(out, rest[0] == 'I' ? "implicit " : "explicit ");
        buffer_add_text(out, keyword);
        buffer_add(out, result.data, result.left);
        return true;
    }
    for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
        if (text_equal(rest, operators[i].name)) {
            buffer_add_text(out, keyword);
            buffer_add_text(out, operators[i].sign);
            return true;
        }
    }
    return false;
}

void special_name_spell(struct buffer *out, const char *name, struct cursor result)
{
    /* An explicit implementation has its interface's name in front. */
    const char *dot = strrchr(name, '.'), *own = dot ? dot + 1 : name;

    buffer_add(out, name, own - name);
    if (!spell_accessor(out, own) && !spell_operator(out, own, result))
        buffer_add_text(out, own);
}
