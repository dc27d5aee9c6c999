#include "profile/function_names.h"

#include "base/hash.h"
#include "base/text.h"
#include "binary/demangle.h"
#include "runtimes/runtime.h"

struct function_name {
    const void *source;
    struct symbol *symbol; /* a reference to the source, if it is a symbol */
    UT_hash_handle hh;
    char text[];
};

void function_names_free(struct function_names *names)
{
    HASH_FREE(names->by_source, name, symbol_unref(name->symbol));
}

static const char *find_or_add(struct function_names *names, const char *source,
                               struct symbol *symbol, name_speller *spell)
{
    struct function_name *name;

    HASH_FIND_PTR(names->by_source, &source, name);
    if (name)
        return name->text;

    AUTO_BUFFER struct buffer raw = {};
    char clean[SYMBOL_TEXT_MAX + 1];

    spell(source, &raw);

    size_t length = text_clean(clean, sizeof(clean), raw.data ?: "", raw.size);

    name = xmalloc(sizeof(*name) + length + 1);
    name->source = source;
    name->symbol = symbol_ref(symbol);
    memcpy(name->text, clean, length + 1);
    HASH_ADD_PTR(names->by_source, source, name);
    return name->text;
}

static void spell_method(const char *source, struct buffer *out)
{
    const struct symbol *symbol = (const void *)source;
    const struct runtime *runtime = runtime_find(symbol->class->runtime);

    if (runtime && runtime->spell_method)
        runtime->spell_method(symbol, out);
    if (out->size == 0)
        buffer_add_text(out, symbol->name);
}

static void spell_native(const char *source, struct buffer *out)
{
    AUTO_FREE char *plain = demangle(source);

    buffer_add_text(out, plain ?: source);
}

static void spell_file(const char *source, struct buffer *out)
{
    const char *name = basename(source);

    buffer_add_text(out, name[0] == '[' ? "" : "[");
    buffer_add_text(out, name);
    buffer_add_text(out, name[0] == '[' ? "" : "]");
}

const char *function_names_of_symbol(struct function_names *names, struct symbol *symbol)
{
    return find_or_add(names, (const char *)symbol, symbol, spell_method);
}

static void spell_text(const char *source, struct buffer *out)
{
    buffer_add_text(out, source);
}

const char *function_names_of_part(struct function_names *names, struct symbol *symbol,
                                   const char *text)
{
    return find_or_add(names, text, symbol, spell_text);
}

const char *function_names_title(struct function_names *names, const char *function,
                                 name_speller *spell)
{
    const char *title = find_or_add(names, function, NULL, spell);

    return title[0] ? title : NULL;
}

const char *function_names_of_native(struct function_names *names, const char *mangled)
{
    return find_or_add(names, mangled, NULL, spell_native);
}

const char *function_names_of_file(struct function_names *names, const char *path)
{
    return find_or_add(names, path, NULL, spell_file);
}
