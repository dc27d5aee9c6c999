/*
 * A name is `RESULT [Assembly] TYPE::METHOD(PARAMETERS)`. TYPE is written as reflection does, as in
 * Space.Outer`1+Inner[System.Int32], and the parameters as IL assembly does, as in
 * class [Assembly]Space.Outer`1/Inner<int32>.
 */
#include "runtimes/coreclr/title.h"

#include <ctype.h>

#include "base/text.h"
#include "runtimes/coreclr/generated_names.h"
#include "symbols/symbol.h"

#define DEPTH_MAX 32
#define SHARED_TYPE "System.__Canon" /* any reference type, in code that they all share */

typedef VECTOR(struct buffer) text_list;
typedef VECTOR(struct cursor) name_list;

enum syntax {
    REFLECTION,
    IL_ASSEMBLY
};

/* A class, with those that it is nested in, and the generic arguments of them all. */
struct class_name {
    struct buffer unescaped; /* holds the names */
    name_list names;         /* outermost first, with its namespace */
    text_list arguments;
};

struct speller {
    const char *at;
    const text_list *arguments; /* of the method's class */
    unsigned depth;
    size_t copied; /* bytes of those arguments, which a short name could repeat without end */
    bool failed;
};

static const struct keyword {
    const char *csharp, *names[2]; /* by syntax */
} keywords[] = {
    {"bool", {"System.Boolean", "bool"}},
    {"byte", {"System.Byte", "uint8"}},
    {"char", {"System.Char", "char"}},
    {"decimal", {"System.Decimal", "System.Decimal"}},
    {"double", {"System.Double", "float64"}},
    {"float", {"System.Single", "float32"}},
    {"int", {"System.Int32", "int32"}},
    {"long", {"System.Int64", "int64"}},
    {"nint", {"System.IntPtr", "native int"}},
    {"nuint", {"System.UIntPtr", "native uint"}},
    {"object", {"System.Object", "object"}},
    {"sbyte", {"System.SByte", "int8"}},
    {"short", {"System.Int16", "int16"}},
    {"string", {"System.String", "string"}},
    {"uint", {"System.UInt32", "uint32"}},
    {"ulong", {"System.UInt64", "uint64"}},
    {"ushort", {"System.UInt16", "uint16"}},
    {"void", {"System.Void", "void"}},
    {"T", {SHARED_TYPE, SHARED_TYPE}},
    {"TypedReference", {"System.TypedReference", "typedref"}},
};

static void text_list_free(text_list *texts)
{
    VECTOR_FOREACH (text, texts)
        buffer_free(text);
    free(texts->items);
}

static void class_name_free(struct class_name *class)
{
    buffer_free(&class->unescaped);
    free(class->names.items);
    text_list_free(&class->arguments);
}

static bool accept(struct speller *speller, const char *text)
{
    const char *rest = text_after(speller->at, text);

    speller->at = rest ?: speller->at;
    return rest;
}

static void expect(struct speller *speller, const char *text)
{
    speller->failed |= !accept(speller, text);
}

static void skip_past(struct speller *speller, const char *text)
{
    speller->at = strstr(speller->at, text) ?: speller->at;
    expect(speller, text);
}

/* In a dynamic method's signature, a comment after each class gives the address of its type. */
static void skip_address(struct speller *speller)
{
    if (accept(speller, " /*"))
        skip_past(speller, "*/");
}

static void insert(struct buffer *out, size_t at, const char *text, size_t size)
{
    buffer_reserve(out, size);
    memmove(out->data + at + size, out->data + at, out->size - at);
    memcpy(out->data + at, text, size);
    out->size += size;
}

static void add_joined(struct buffer *out, const text_list *texts, size_t from, size_t to)
{
    for (size_t i = from; i < to; i++) {
        buffer_add_text(out, i > from ? ", " : "");
        buffer_add(out, texts->items[i].data, texts->items[i].size);
    }
}

static void add_arguments(struct buffer *out, const text_list *arguments, size_t from, size_t to)
{
    buffer_add_text(out, from < to ? "<" : "");
    add_joined(out, arguments, from, to);
    buffer_add_text(out, from < to ? ">" : "");
}

/* A name that the compiler made up begins with angle brackets, which then are no arguments. */
static void read_names(struct speller *speller, enum syntax syntax, struct class_name *class)
{
    const char *ends = syntax == REFLECTION ? "+,[]&*:" : "/,[&*<>() ";
    char *text = buffer_reserve(&class->unescaped, strlen(speller->at));

    do {
        struct cursor *name = VECTOR_PUSH(&class->names, (struct cursor){text});

        for (unsigned open = 0; *speller->at; speller->at++) {
            char c = *speller->at;

            if (c == '<' && (open || text == name->data || text[-1] == '.'))
                open++;
            else if (c == '>' && open)
                open--;
            else if (c == '\\' && syntax == REFLECTION && speller->at[1])
                c = *++speller->at;
            else if (!open && strchr(ends, c))
                break;
            *text++ = c;
        }
        name->left = text - name->data;
        speller->failed |= !name->left;
    } while (!speller->failed && accept(speller, syntax == REFLECTION ? "+" : "/"));
}

/* Takes the `2 off a generic class's name, and returns that number. */
static size_t take_arity(struct cursor *name)
{
    const char *mark = memrchr(name->data, '`', name->left);
    size_t arity = 0;

    if (!mark)
        return 0;
    for (const char *digit = mark + 1; digit < name->data + name->left; digit++) {
        if (!isdigit((unsigned char)*digit) || arity > SYMBOL_TEXT_MAX)
            return 0;
        arity = arity * 10 + *digit - '0';
    }
    name->left = mark - name->data;
    return arity;
}

/* Takes the namespace, with its last dot, off an outermost class's name. */
static struct cursor take_namespace(struct cursor *name)
{
    const char *end = memchr(name->data, '<', name->left) ?: name->data + name->left;
    const char *dot = memrchr(name->data, '.', end - name->data);
    size_t size = dot ? dot + 1 - name->data : 0;

    return (struct cursor){cursor_take(name, size), size};
}

/*
 * Spells a class, and after it a member of it if one is given. Only then is the namespace shown, as
 * in the runtime's stack traces.
 */
static void add_class(struct buffer *out, struct class_name *class, struct cursor member,
                      struct name_context context)
{
    struct cursor space = take_namespace(&class->names.items[0]);
    size_t given = 0, shown = 0;

    buffer_add(out, space.data, member.left ? space.left : 0);
    for (size_t i = 0; i < class->names.count; i++) {
        struct cursor name = class->names.items[i];
        bool is_last = i + 1 == class->names.count;

        given += take_arity(&name);
        given = is_last ? class->arguments.count : MIN(given, class->arguments.count);
        if (i && generated_name_is_closure(name) &&
            (!is_last || generated_name_is_function(member))) {
            context.closure = name; /* the function's own name says as much */
            continue;
        }
        buffer_add_text(out, i ? "." : "");
        generated_name_spell(out, name, &context);
        add_arguments(out, &class->arguments, shown, given);
        shown = given;
        context.class = name;
    }
    if (member.left && !generated_name_is_body(context.class, member)) {
        buffer_add_text(out, ".");
        context.is_method = true;
        generated_name_spell(out, member, &context);
    }
    add_arguments(out, &class->arguments, shown, given);
}

/* NOLINTBEGIN(misc-no-recursion): types nest, and read_type() bounds how deeply. */

static struct buffer read_type(struct speller *speller, enum syntax syntax);

static void read_list(struct speller *speller, enum syntax syntax, const char *end, text_list *ret)
{
    while (!speller->failed && !accept(speller, end)) {
        if (ret->count)
            expect(speller, ",");
        VECTOR_PUSH(ret, read_type(speller, syntax));
    }
}

static void read_class(struct speller *speller, enum syntax syntax, struct class_name *class)
{
    read_names(speller, syntax, class);
    skip_address(speller);
    if (syntax == IL_ASSEMBLY && accept(speller, "<"))
        read_list(speller, syntax, ">", &class->arguments);
    else if (syntax == REFLECTION && speller->at[0] == '[' && !strchr("],*", speller->at[1]) &&
             accept(speller, "["))
        read_list(speller, syntax, "]", &class->arguments);
}

/* `method RESULT *(PARAMETERS)`, after its first word. */
static void read_function_pointer(struct speller *speller, struct buffer *out)
{
    static const char *const words[] = {"explicit ", "instance ", "vararg ",   "unmanaged ",
                                        "cdecl ",    "stdcall ",  "thiscall ", "fastcall "};
    CLEANUP(text_list_free) text_list types = {};

    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        accept(speller, words[i]);

    struct buffer result = read_type(speller, IL_ASSEMBLY);

    expect(speller, " *(");
    read_list(speller, IL_ASSEMBLY, ")", &types);
    VECTOR_PUSH(&types, result);
    buffer_add_text(out, "delegate*");
    add_arguments(out, &types, 0, types.count);
}

/* A name gives the arguments of the method's class, but not those of the method itself. */
static void read_variable(struct speller *speller, struct buffer *out)
{
    bool of_method = accept(speller, "!");
    unsigned long index = strtoul(speller->at, (char **)&speller->at, 10);

    if (!of_method && speller->arguments && index < speller->arguments->count) {
        add_joined(out, speller->arguments, index, index + 1);
        speller->copied += out->size;
        speller->failed |= speller->copied > SYMBOL_TEXT_MAX;
        return;
    }

    AUTO_FREE char *name = xprintf("%c%.0lu", of_method ? 'U' : 'T', index ? index + 1 : 0);

    buffer_add_text(out, name);
}

static bool read_keyword(struct speller *speller, enum syntax syntax, struct buffer *out)
{
    for (const struct keyword *word = keywords; word < keywords + ARRAY_SIZE(keywords); word++) {
        const char *rest = text_after(speller->at, word->names[syntax]);

        if (rest && strchr(",[]&*>) ", *rest)) {
            speller->at = rest;
            buffer_add_text(out, word->csharp);
            return true;
        }
    }
    return false;
}

/* C# lists the ranks of nested arrays from the outermost, and the runtime from the innermost. */
static void read_suffixes(struct speller *speller, struct buffer *out)
{
    size_t ranks = out->size;

    skip_address(speller);
    while (!speller->failed) {
        if (accept(speller, "[")) {
            insert(out, ranks, "[]", 2);
            for (; *speller->at && *speller->at != ']'; speller->at++)
                insert(out, ranks + 1, ",", *speller->at == ',');
            expect(speller, "]");
        } else if (accept(speller, "*")) {
            buffer_add_text(out, "*");
            ranks = out->size;
        } else if (accept(speller, "&")) {
            insert(out, 0, "ref ", strlen("ref "));
            ranks = out->size;
        } else if (accept(speller, " modreq(") || accept(speller, " modopt(")) {
            skip_past(speller, ")");
        } else {
            return;
        }
    }
}

static struct buffer read_type(struct speller *speller, enum syntax syntax)
{
    CLEANUP(class_name_free) struct class_name class = {};
    bool is_il = syntax == IL_ASSEMBLY;
    struct buffer out = {};

    speller->failed |= speller->depth == DEPTH_MAX;
    if (speller->failed)
        return out;
    speller->depth++;
    if (is_il && !accept(speller, "class "))
        accept(speller, "valuetype ");
    if (is_il && accept(speller, "["))
        skip_past(speller, "]");
    if (is_il && accept(speller, "method ")) {
        read_function_pointer(speller, &out);
    } else if (is_il && accept(speller, "!")) {
        read_variable(speller, &out);
    } else if (accept(speller, "...")) {
        buffer_add_text(&out, "...");
    } else if (!read_keyword(speller, syntax, &out) && !read_keyword(speller, REFLECTION, &out)) {
        read_class(speller, syntax, &class);
        if (!speller->failed)
            add_class(&out, &class, (struct cursor){}, (struct name_context){});
    }
    /* A local function gets its captured variables in a parameter that its source lacks. */
    if (class.names.count && generated_name_is_closure(class.names.items[class.names.count - 1]) &&
        is_il && accept(speller, "&"))
        out.size = 0;
    read_suffixes(speller, &out);
    speller->depth--;
    return out;
}

/* NOLINTEND(misc-no-recursion) */

/* Where a class has several arguments, those that stand for any reference type are numbered. */
static void number_shared_arguments(text_list *arguments)
{
    for (size_t i = 0; arguments->count > 1 && i < arguments->count; i++) {
        struct buffer *argument = &arguments->items[i];
        AUTO_FREE char *number = xprintf("%zu", i + 1);

        if (argument->size == 1 && argument->data[0] == 'T')
            buffer_add_text(argument, number);
    }
}

/* The assembly's is the only bracket that has a space, or nothing, on both sides. */
static const char *find_assembly(const char *function)
{
    for (const char *at = function; (at = strchr(at, '[')); at++) {
        const char *end = strpbrk(at + 1, "[]");

        if ((at == function || at[-1] == ' ') && end && text_after(end, "] "))
            return at;
    }
    return NULL;
}

/* From the end, since a method's own name may hold parentheses. */
static const char *find_parameters(const char *method)
{
    const char *end = strchr(method, '\0'), *at = end;

    for (int open = 0; at > method && end[-1] == ')';) {
        at--;
        open += (*at == ')') - (*at == '(');
        if (!open)
            return at;
    }
    return end;
}

/* Empty if it is not understood, which matters only to a conversion. */
static struct buffer read_result(const char *function, const text_list *arguments)
{
    struct speller speller = {text_after(function, "instance ") ?: function, arguments};
    struct buffer result = read_type(&speller, IL_ASSEMBLY);

    if (speller.failed)
        result.size = 0;
    return result;
}

void coreclr_spell_title(const char *function, struct buffer *title)
{
    const char *assembly = strlen(function) <= SYMBOL_TEXT_MAX ? find_assembly(function) : NULL;
    CLEANUP(class_name_free) struct class_name class = {};
    CLEANUP(text_list_free) text_list parameters = {};
    AUTO_BUFFER struct buffer out = {};
    struct speller speller = {assembly};

    if (!assembly)
        return;
    skip_past(&speller, "] ");
    read_class(&speller, REFLECTION, &class);
    expect(&speller, "::");
    number_shared_arguments(&class.arguments);

    struct cursor method = {speller.at, find_parameters(speller.at) - speller.at};

    speller.at += method.left;
    speller.arguments = &class.arguments;

    bool has_signature = accept(&speller, "(");

    if (has_signature)
        read_list(&speller, IL_ASSEMBLY, ")", &parameters);
    if (speller.failed || *speller.at || !method.left)
        return;
    while (parameters.count && !parameters.items[parameters.count - 1].size)
        buffer_free(&parameters.items[--parameters.count]);

    AUTO_BUFFER struct buffer result = read_result(function, &class.arguments);
    struct name_context context = {.result = buffer_cursor(&result)};

    /* Only its MoveNext() tells which kind a state machine is. */
    if (text_equal(method.data, "MoveNext()"))
        context.state_machine = text_after(function, "instance bool ") ? "iterator" : "async";
    add_class(&out, &class, method, context);
    buffer_add_text(&out, has_signature ? "(" : "");
    add_joined(&out, &parameters, 0, parameters.count);
    buffer_add_text(&out, has_signature ? ")" : "");
    if (out.size <= SYMBOL_TEXT_MAX)
        buffer_add(title, out.data, out.size);
}
