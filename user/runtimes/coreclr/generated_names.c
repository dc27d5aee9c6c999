#include "runtimes/coreclr/generated_names.h"

#include "runtimes/coreclr/special_names.h"

#define NESTING_MAX 8 /* the compiler goes up to 3 */

struct parts {
    struct cursor source, rest;
};

/* Those that belong to no method. Their number follows. */
static const struct {
    const char *prefix, *word;
} helpers[] = {
    {"<>c__DisplayClass", "closure"},    {"<>c__", "closure"},        {"<>c", "closure"},
    {"<>f__AnonymousType", "anonymous"}, {"<>m__Finally", "finally"}, {"<>n__", "base"},
};

static bool take_prefix(struct cursor *name, const char *prefix)
{
    size_t size = strlen(prefix);

    return name->left >= size && memcmp(name->data, prefix, size) == 0 && cursor_take(name, size);
}

static bool is(struct cursor name, const char *text)
{
    return take_prefix(&name, text) && !name.left;
}

/* Both parts are empty unless the name begins with angle brackets. */
static struct parts split(struct cursor name)
{
    for (size_t i = 0, open = 0; i < name.left && name.data[0] == '<'; i++) {
        open += (name.data[i] == '<') - (name.data[i] == '>');
        if (!open)
            return (struct parts){{name.data + 1, i - 1}, {name.data + i + 1, name.left - i - 1}};
    }
    return (struct parts){};
}

bool generated_name_is_closure(struct cursor class)
{
    return take_prefix(&class, "<>c");
}

bool generated_name_is_function(struct cursor method)
{
    struct cursor rest = split(method).rest;

    return take_prefix(&rest, "b__") || take_prefix(&rest, "g__");
}

/* Leaves its number, which that of a lambda or a local function lacks. */
static bool take_state_machine(struct cursor *rest)
{
    return take_prefix(rest, "d__") || (is(*rest, "d") && take_prefix(rest, "d"));
}

bool generated_name_is_body(struct cursor class, struct cursor method)
{
    struct parts parts = split(class);

    return parts.source.left && take_state_machine(&parts.rest) && is(method, "MoveNext");
}

static void add_replacing(struct buffer *out, struct cursor text, char old, char new)
{
    for (size_t i = 0; i < text.left; i++)
        buffer_add(out, text.data[i] == old ? &new : &text.data[i], 1);
}

/* `#3.0`: the method's place in its class, and the function's in that method. */
static void add_number(struct buffer *out, struct cursor number, struct cursor closure)
{
    buffer_add_text(out, number.left ? "#" : "");
    if (number.left && !memchr(number.data, '_', number.left) &&
        take_prefix(&closure, "<>c__DisplayClass")) {
        const char *end = memchr(closure.data, '_', closure.left);

        add_replacing(out, (struct cursor){closure.data, end ? end + 1 - closure.data : 0}, '_',
                      '.');
    }
    add_replacing(out, number, '_', '.');
}

static void add_label(struct buffer *out, const char *word, struct cursor number,
                      struct cursor closure)
{
    buffer_add_text(out, "{");
    buffer_add_text(out, word);
    add_number(out, number, closure);
    buffer_add_text(out, "}");
}

/* Within a class's name the compiler writes each dot of a method's name as a hyphen. */
static void spell_method(struct buffer *out, struct cursor name, const struct name_context *context,
                         bool is_source)
{
    AUTO_BUFFER struct buffer text = {};

    add_replacing(&text, name, '-', is_source ? '.' : '-');
    buffer_add(&text, "", 1);
    special_name_spell(out, text.data, is_source ? (struct cursor){} : context->result);
}

/* `is_source` if it is the part of a generated name that says which method that belongs to. */
static void spell_plain(struct buffer *out, struct cursor name, const struct name_context *context,
                        bool is_source)
{
    bool constructs = is(name, ".ctor") || is(name, "-ctor");

    for (size_t i = 0; i < ARRAY_SIZE(helpers); i++) {
        if (take_prefix(&name, helpers[i].prefix)) {
            add_label(out, helpers[i].word, name, (struct cursor){});
            return;
        }
    }
    if (is(name, ".cctor") || is(name, "-cctor"))
        buffer_add_text(out, "{static constructor}");
    else if (constructs && context->class.left && context->class.data[0] != '<')
        buffer_add(out, context->class.data, context->class.left);
    else if (constructs)
        buffer_add_text(out, "{constructor}");
    else if (is_source || context->is_method)
        spell_method(out, name, context, is_source);
    else
        buffer_add(out, name.data, name.left);
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is counted. */
static void spell(struct buffer *out, struct cursor name, const struct name_context *context,
                  unsigned depth)
{
    struct parts parts = depth < NESTING_MAX ? split(name) : (struct parts){};
    struct cursor rest = parts.rest;
    bool is_lambda = take_prefix(&rest, "b__");
    bool is_local = !is_lambda && take_prefix(&rest, "g__");
    bool is_machine = !is_lambda && !is_local && take_state_machine(&rest);

    if (!parts.source.left || !(is_lambda || is_local || is_machine || is(rest, "$"))) {
        spell_plain(out, name, context, depth);
        return;
    }
    spell(out, parts.source, context, depth + 1);
    buffer_add_text(out, is_lambda || is_local || is_machine ? "." : "");
    if (is_lambda) {
        add_label(out, "lambda", rest, context->closure);
    } else if (is_machine) {
        add_label(out, context->state_machine ?: "state", rest, (struct cursor){});
    } else if (is_local) {
        const char *bar = memchr(rest.data, '|', rest.left);
        size_t size = bar ? (size_t)(bar - rest.data) : rest.left;

        buffer_add(out, cursor_take(&rest, size), size);
        take_prefix(&rest, "|");
        add_number(out, rest, context->closure);
    }
}

void generated_name_spell(struct buffer *out, struct cursor name,
                          const struct name_context *context)
{
    spell(out, name, context, 0);
}
